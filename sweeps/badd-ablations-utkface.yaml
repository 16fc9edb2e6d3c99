description: >
  BAdd's ablations on Biased-UTKFace by race, as heads on frozen DINOv2 features: not the paper's
  fine-tuned ResNet-18, which badd-paper-table-15, -17 and -18 have
trainer: images
data: {name: biased-utkface, bias: race, size: 112, reweighting: 0.5}
params:
  backbone: vit_small_patch14_dinov2.lvd142m
  freeze: true
  epochs: 6
  weight_decay: 1e-2
  bias_source: projection
  bias_scale: 0.5
  mixed_precision: true
sampler: grid
seeds: [0, 1, 2]
objectives: [unbiased_accuracy, conflicting_accuracy]
studies:
  vanilla:
    params: {method: vanilla}
  bias-noise:
    space: {bias_noise: [0, 0.03, 0.05, 0.1, 0.2, 0.4]}
  batch-size:
    space: {batch_size: [32, 64, 128, 256, 512]}
  head:
    space: {head_epochs: [0, 5], head_balance: [false, true]}
  bias-model:
    params: {bias_source: model}
    space: {bias_balanced: [false, true], bias_scale: [0.5, 1, 2]}
