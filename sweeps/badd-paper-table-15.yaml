description: >
  For a GPU. The BAdd paper's Table 15: bias model or projection, on Biased-UTKFace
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
  projection: {params: {bias_source: projection}}
  model: {params: {bias_source: model}}
