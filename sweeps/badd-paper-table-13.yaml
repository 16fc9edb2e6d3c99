description: >
  For a GPU. The BAdd paper's Table 13: Biased-MNIST with little or no bias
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
  data.q: [0.1, 0.3, 0.5, 0.7]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
