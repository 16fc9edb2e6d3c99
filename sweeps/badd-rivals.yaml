description: >
  BAdd and its rivals on Biased-MNIST, tuned alike: six trials on val for each method and q, then
  three seeds of the best. A short schedule with the compact network, not the papers' 80 epochs
trainer: images
data: {name: biased-mnist, reweighting: 0.5}
params: {epochs: 6, lr: 3e-3, decay_all: false, mixed_precision: true}
sampler: grid
seeds: [0]
best_seeds: [0, 1, 2]
objectives: [accuracy, rd]
# Each method tries three values of its main setting, or of lr if it has none, at two weight decays.
studies:
  vanilla:
    params: {method: vanilla}
    space: {data.q: &q [0.99, 0.999], weight_decay: &decay [1e-4, 1e-3], lr: [1e-3, 3e-3, 1e-2]}
  dfr:
    params: {method: dfr}
    space: {data.q: *q, weight_decay: *decay, dfr_epochs: [1, 5, 10]}
  dfr-held-out:
    params: {method: dfr, dfr_rows: held_out}
    space: {data.q: *q, weight_decay: *decay, dfr_c: [0.1, 1, 10]}
  badd:
    params: {method: badd}
    space: {data.q: *q, weight_decay: *decay, bias_scale: [1, 2, 4]}
  biascon:
    params: {method: biascon}
    space: {data.q: *q, weight_decay: *decay, biascon_weight: [1, 10, 100]}
  flac:
    params: {method: flac}
    space: {data.q: *q, weight_decay: *decay, flac_weight: [100, 1000, 10000]}
  fairkl:
    params: {method: fairkl}
    space: {data.q: *q, weight_decay: *decay, fairkl_weight: [0.1, 0.5, 2.5]}
  bias-balance:
    params: {method: bias_balance}
    space: {data.q: *q, weight_decay: *decay, prior_scale: [0.75, 1, 1.5]}
  end:
    params: {method: end}
    space: {data.q: *q, weight_decay: *decay, end_disentangle: [0.2, 1, 5]}
  lff:
    params: {method: lff}
    space: {data.q: *q, weight_decay: *decay, lff_q: [0.5, 0.7, 0.9]}
  groupdro:
    params: {method: groupdro}
    space: {data.q: *q, weight_decay: *decay, dro_step: [0.001, 0.01, 0.1]}
  jtt:
    params: {method: jtt}
    space: {data.q: *q, weight_decay: *decay, jtt_repeats: [10, 50, 500]}
  di:
    params: {method: di}
    space: {data.q: *q, weight_decay: *decay, lr: [1e-3, 3e-3, 1e-2]}
  rebias:
    params: {method: rebias}
    space: {data.q: *q, weight_decay: *decay, rebias_weight: [1, 10, 100]}
  rubi:
    params: {method: rubi}
    space: {data.q: *q, weight_decay: *decay, lr: [1e-3, 3e-3, 1e-2]}
  learned-mixin:
    params: {method: learned_mixin}
    space: {data.q: *q, weight_decay: *decay, mixin_entropy: [0.03, 0.36, 3]}
  lnl:
    params: {method: lnl}
    space: {data.q: *q, weight_decay: *decay, lnl_reversal: [0.01, 0.1, 1]}
  debian:
    params: {method: debian}
    space: {data.q: *q, weight_decay: *decay, debian_weight: [1, 10, 100]}
