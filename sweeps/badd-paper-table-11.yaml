description: >
  For a GPU. The BAdd paper's Table 11: addition or concatenation, on Biased-MNIST
trainer: badd
data: biased-mnist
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
  data.q: [0.99, 0.995, 0.997, 0.999]
  fusion: [add, concat, concat_keep]
