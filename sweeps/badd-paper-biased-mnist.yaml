description: >
  For a GPU. The BAdd paper's Tables 3 and 4: Biased-MNIST
trainer: badd
data: biased-mnist
params:
  backbone: paper
  epochs: 80
  bias_epochs: 5
  lr: 1e-3
  schedule: step
  batch_size: 128
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives: [accuracy, rd, feature_similarity]
space:
  data.q: [0.99, 0.995, 0.997, 0.999]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
  # The rivals have their authors' settings where those are known, and otherwise the defaults.
  learned-mixin: {params: {method: learned_mixin, batch_size: 256}}
  rubi: {params: {method: rubi, batch_size: 256}}
  rebias: {params: {method: rebias, batch_size: 256}}
  lff: {params: {method: lff}}
  lnl: {params: {method: lnl, lnl_entropy: 1}}
  end: {params: {method: end, batch_size: 256}}
  biascon: {params: {method: biascon, biascon_weight: 100, weight_decay: 1e-2}}
  fairkl: {params: {method: fairkl, batch_size: 256}}
  flac-0.99: {data: {q: 0.99}, params: {method: flac, flac_weight: 110, flac_power: 0.5}}
  flac-0.995: {data: {q: 0.995}, params: {method: flac, flac_weight: 1500, flac_power: 0.5}}
  flac-0.997: {data: {q: 0.997}, params: {method: flac, flac_weight: 2000, flac_power: 0.5}}
  flac-0.999: {data: {q: 0.999}, params: {method: flac, flac_weight: 10000, flac_power: 0.5}}
