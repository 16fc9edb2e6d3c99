description: >
  For a GPU. The BAdd paper's Table 10: CelebA
trainer: badd
data: {name: celeba, bias: [Wearing_Lipstick, Heavy_Makeup]}
params:
  backbone: resnet18
  pretrained: true
  augment: flip
  epochs: 40
  bias_epochs: 5
  lr: 1e-3
  schedule: step
  batch_size: 128
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives:
  - unbiased_accuracy_wearing_lipstick
  - conflicting_accuracy_wearing_lipstick
  - unbiased_accuracy_heavy_makeup
  - conflicting_accuracy_heavy_makeup
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
  # The rivals have their authors' settings where those are known, and otherwise the defaults.
  end: {params: {method: end}}
  biascon: {params: {method: biascon, biascon_weight: 100, weight_decay: 1e-2}}
  fairkl: {params: {method: fairkl}}
  flac: {params: {method: flac, flac_weight: 20000}}
