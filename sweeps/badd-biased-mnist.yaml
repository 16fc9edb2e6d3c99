description: >
  BAdd, vanilla and three baselines on Biased-MNIST at the paper's four values of q,
  on a short schedule with the compact network: not the paper's 80 epochs and 7x7 network
trainer: badd
data: biased-mnist
params:
  epochs: 8
  head_epochs: 1
  lr: 3e-3
  decay_all: false
  bias_scale: 2
  mixed_precision: true
space:
  data.q: [0.99, 0.995, 0.997, 0.999]
sampler: grid
seeds: [0]
objectives: [accuracy, rd, feature_similarity]
studies:
  # Every method below takes the weight decay that did best on val here; DFR takes vanilla's.
  decay:
    data: {q: 0.999}
    space:
      method: [vanilla, groupdro, bias_balance, badd]
      weight_decay: [1e-5, 1e-4, 1e-3]
  vanilla: {params: {method: vanilla, weight_decay: 1e-4}}
  groupdro: {params: {method: groupdro, weight_decay: 1e-3}}
  bias-balance: {params: {method: bias_balance, weight_decay: 1e-5}}
  dfr: {params: {method: dfr, weight_decay: 1e-4}}
  badd: {params: {method: badd, weight_decay: 1e-3}}
  vanilla-seeds:
    params: {method: vanilla, weight_decay: 1e-4}
    space: {data.q: [0.99, 0.999]}
    seeds: [0, 1, 2]
  badd-seeds:
    params: {method: badd, weight_decay: 1e-3}
    space: {data.q: [0.99, 0.999]}
    seeds: [0, 1, 2]
  longer:
    data: {q: 0.999}
    params: {epochs: 32, augment: affine, weight_decay: 2e-4}
    space: {method: [badd, vanilla]}
    seeds: [0, 1, 2]
