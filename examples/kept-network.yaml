description: A small network of your own on Biased-MNIST, kept for export
trainer: kept_network.py:train
data: {name: biased-mnist, q: 0.9}
params: {width: 8, epochs: 1}
space:
  lr: [0.003, 0.01]
sampler: grid
objectives: [accuracy, worst_group_accuracy]
