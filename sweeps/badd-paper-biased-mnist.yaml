description: >
  For a GPU. The BAdd paper's Tables 3 and 4: Biased-MNIST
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
objectives: [accuracy, rd, feature_similarity]
space:
  data.q: [0.99, 0.995, 0.997, 0.999]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
