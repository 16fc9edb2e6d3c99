description: >
  For a GPU. The BAdd paper's Table 17: noisy bias labels, on Biased-UTKFace
trainer: badd
data: {name: biased-utkface, bias: race}
params:
  backbone: resnet18
  pretrained: true
  augment: resized_crop
  epochs: 20
  bias_source: projection
  lr: 1e-3
  schedule: step
  batch_size: 128
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives: [unbiased_accuracy, conflicting_accuracy]
space:
  bias_noise: [0, 0.03, 0.05, 0.1, 0.2, 0.4]
