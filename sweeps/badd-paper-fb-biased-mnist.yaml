description: >
  For a GPU. The BAdd paper's Table 8: FB-Biased-MNIST
trainer: badd
data: fb-biased-mnist
params:
  backbone: paper
  epochs: 80
  bias_epochs: 5
  bias_scale: 0.5
  lr: 1e-3
  schedule: step
  batch_size: 128
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives: [accuracy, rd]
space:
  data.q: [0.9, 0.95, 0.99]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
  # The rivals have their authors' settings where those are known, and otherwise the defaults.
  end: {params: {method: end}}
  biascon: {params: {method: biascon, biascon_weight: 100, weight_decay: 1e-2}}
  fairkl: {params: {method: fairkl}}
  flac: {params: {method: flac, flac_power: 0.5}}
