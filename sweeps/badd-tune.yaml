description: >
  Tuning BAdd on Biased-MNIST for accuracy against rd, beside vanilla with as many trials,
  on a very short schedule with the compact network
trainer: badd
data: {name: biased-mnist, q: 0.99}
params: {epochs: 4, decay_all: false, mixed_precision: true}
sampler: tpe
trials: 16
seeds: [0]
objectives: [accuracy, rd]
studies:
  badd:
    space:
      lr: {low: 1e-3, high: 2e-2, log: true}
      bias_scale: {low: 0.5, high: 4.0, log: true}
      layer: [2, 3, 4]
      head_epochs: {low: 0, high: 3}
      head_balance: [false, true]
  vanilla:
    params: {method: vanilla}
    space:
      lr: {low: 1e-3, high: 2e-2, log: true}
      head_epochs: {low: 0, high: 3}
      head_balance: [false, true]
