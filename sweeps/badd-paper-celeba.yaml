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
objectives: [unbiased_accuracy, conflicting_accuracy]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
