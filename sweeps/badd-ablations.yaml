description: >
  BAdd's ablations on Biased-MNIST, on a short schedule with the compact network:
  not the paper's 80 epochs and 7x7 network
trainer: badd
data: {name: biased-mnist, q: 0.99}
params: {backbone: compact, epochs: 8, head_epochs: 1, lr: 3e-3, mixed_precision: true}
sampler: grid
seeds: [0]
objectives: [accuracy, rd]
studies:
  vanilla:
    params: {method: vanilla}
  layer:
    space: {layer: [1, 2, 3, 4]}
  fusion:
    space: {fusion: [add, concat, concat_keep]}
  batch-size:
    space: {batch_size: [32, 64, 128, 256, 512]}
  bias-noise:
    params: {bias_source: projection}
    space: {bias_noise: [0, 0.03, 0.05, 0.1, 0.2, 0.4]}
  bias-source:
    space: {bias_source: [model, projection]}
