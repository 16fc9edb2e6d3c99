description: >
  The best methods on Biased-MNIST within 15 CPU-minutes a run, on a wider network with turned and
  shifted digits. No colour is augmented, except in the study colour-jitter
trainer: images
data: biased-mnist
params:
  width: 2
  augment: affine
  lr: 3e-3
  decay_all: false
  mixed_precision: true
objectives: [accuracy, rd]
studies:
  badd:
    data: {q: 0.99}
    params: {method: badd, epochs: 20, head_epochs: 1, bias_scale: 2, weight_decay: 2e-4}
  biascon:
    data: {q: 0.999}
    params: {method: biascon, epochs: 32, weight_decay: 1e-3}
  # On badd-rivals' schedule. Jitter attacks the very bias, so it is no rival of the others.
  colour-jitter:
    params: {method: biascon, biascon_jitter: 0.8, width: 1, augment: none, epochs: 6, weight_decay: 1e-3}
    space: {data.q: [0.99, 0.999]}
    sampler: grid
