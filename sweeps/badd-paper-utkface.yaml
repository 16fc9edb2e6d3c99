description: >
  For a GPU. The BAdd paper's Table 5: Biased-UTKFace. With this recipe BAdd falls short of the
  paper by race, at 0.884 unbiased and 0.872 conflicting against 0.922 and 0.933: see badd-utkface
trainer: badd
data: biased-utkface
params:
  backbone: resnet18
  pretrained: true
  augment: resized_crop
  epochs: 20
  bias_epochs: 5
  lr: 1e-3
  schedule: step
  batch_size: 128
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives: [unbiased_accuracy, conflicting_accuracy]
space:
  data.bias: [race, age]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
  # The rivals have their authors' settings where those are known, and otherwise the defaults.
  lnl: {params: {method: lnl}}
  end: {params: {method: end}}
  biascon: {params: {method: biascon, biascon_weight: 100, weight_decay: 1e-2}}
  fairkl: {params: {method: fairkl}}
  flac: {params: {method: flac, flac_weight: 100000, weight_decay: 1e-2}}
