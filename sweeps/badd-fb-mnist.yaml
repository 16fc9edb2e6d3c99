description: >
  BAdd, vanilla and three baselines on FB-Biased-MNIST at the paper's three values of q,
  on a short schedule with the compact network: not the paper's 80 epochs and 7x7 network
trainer: badd
data: fb-biased-mnist
params:
  epochs: 8
  head_epochs: 1
  lr: 3e-3
  augment: affine
  decay_all: false
  mixed_precision: true
space:
  data.q: [0.9, 0.95, 0.99]
sampler: grid
seeds: [0]
objectives: [accuracy, rd, feature_similarity]
# Each method's weight decay is the one that did best on val in badd-biased-mnist.
studies:
  vanilla: {params: {method: vanilla, weight_decay: 1e-4}}
  groupdro: {params: {method: groupdro, weight_decay: 1e-3}}
  bias-balance: {params: {method: bias_balance, weight_decay: 1e-5}}
  dfr: {params: {method: dfr, weight_decay: 1e-4}}
  badd: {params: {method: badd, weight_decay: 1e-3}}
  vanilla-seeds:
    params: {method: vanilla, weight_decay: 1e-4}
    space: {data.q: [0.95]}
    seeds: [0, 1, 2]
  badd-seeds:
    params: {method: badd, weight_decay: 1e-3}
    space: {data.q: [0.95]}
    seeds: [0, 1, 2]
