description: >
  For a GPU. The BAdd paper's Table 16: backbones, on Biased-UTKFace
trainer: badd
data: {name: biased-utkface, bias: race}
params:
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
studies:
  convolutional:
    space: {backbone: [resnet18, efficientnet_b0]}
  transformers:
    data: {size: 224}
    space: {backbone: [swin_tiny, vit_b16]}
