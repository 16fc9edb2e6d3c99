description: >
  For a GPU. The BAdd paper's Table 18: batch size, on Biased-UTKFace
trainer: badd
data: {name: biased-utkface, bias: race}
params:
  backbone: resnet18
  pretrained: true
  augment: resized_crop
  epochs: 20
  bias_epochs: 5
  lr: 1e-3
  schedule: step
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives: [unbiased_accuracy, conflicting_accuracy]
space:
  batch_size: [32, 64, 128, 256, 512]
