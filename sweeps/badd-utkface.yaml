description: >
  BAdd on Biased-UTKFace by race, with a fine-tuned ResNet-18 from torchvision's weights,
  on a schedule that two cores can run
trainer: images
data: {name: biased-utkface, bias: race}
params:
  backbone: resnet18.tv_in1k
  pretrained: true
  augment: resized_crop
  epochs: 10
  lr: 5e-4
  mixed_precision: true
# The runs of one study differ only in the head, so the ten epochs are trained once.
space: {head_epochs: [0, 2], head_balance: [false, true]}
sampler: grid
objectives: [unbiased_accuracy, conflicting_accuracy]
studies:
  projection: {params: {bias_source: projection}}
