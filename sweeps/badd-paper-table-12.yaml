description: >
  For a GPU. The BAdd paper's Table 12: the layer that b joins, on Biased-MNIST
trainer: badd
data: {name: biased-mnist, q: 0.99}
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
objectives: [accuracy, rd]
space:
  layer: [1, 2, 3, 4]
