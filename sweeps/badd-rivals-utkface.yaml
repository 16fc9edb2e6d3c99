description: >
  BAdd and its rivals on Biased-UTKFace, as heads on frozen DINOv2 features, tuned alike: six trials
  on val for each method and bias, then three seeds of the best
trainer: images
data: {name: biased-utkface, size: 112, reweighting: 0.5}
params:
  backbone: vit_small_patch14_dinov2.lvd142m
  freeze: true
  epochs: 6
  mixed_precision: true
sampler: grid
seeds: [0]
best_seeds: [0, 1, 2]
objectives: [unbiased_accuracy, conflicting_accuracy]
# Each method tries three values of its main setting, or of lr if it has none, at two weight decays.
studies:
  vanilla:
    params: {method: vanilla}
    space: {data.bias: &bias [race, age], weight_decay: &decay [1e-4, 1e-2], lr: [3e-4, 1e-3, 3e-3]}
  dfr:
    params: {method: dfr}
    space: {data.bias: *bias, weight_decay: *decay, dfr_epochs: [1, 5, 10]}
  dfr-held-out:
    params: {method: dfr, dfr_rows: held_out}
    space: {data.bias: *bias, weight_decay: *decay, dfr_c: [0.1, 1, 10]}
  badd:
    params: {method: badd, bias_balanced: true}
    space: {data.bias: *bias, weight_decay: *decay, bias_scale: [0.25, 0.5, 1]}
  badd-projection:
    params: {method: badd, bias_source: projection}
    space: {data.bias: *bias, weight_decay: *decay, bias_scale: [0.25, 0.5, 1]}
  biascon:
    params: {method: biascon}
    space: {data.bias: *bias, weight_decay: *decay, biascon_weight: [0.1, 1, 10]}
  flac:
    params: {method: flac, bias_balanced: true}
    space: {data.bias: *bias, weight_decay: *decay, flac_weight: [100, 1000, 10000]}
  fairkl:
    params: {method: fairkl}
    space: {data.bias: *bias, weight_decay: *decay, fairkl_weight: [0.1, 0.5, 2.5]}
  bias-balance:
    params: {method: bias_balance}
    space: {data.bias: *bias, weight_decay: *decay, prior_scale: [0.75, 1, 1.5]}
  end:
    params: {method: end}
    space: {data.bias: *bias, weight_decay: *decay, end_disentangle: [0.2, 1, 5]}
  lff:
    params: {method: lff}
    space: {data.bias: *bias, weight_decay: *decay, lff_q: [0.5, 0.7, 0.9]}
  groupdro:
    params: {method: groupdro}
    space: {data.bias: *bias, weight_decay: *decay, dro_step: [0.001, 0.01, 0.1]}
  jtt:
    params: {method: jtt}
    space: {data.bias: *bias, weight_decay: *decay, jtt_repeats: [2, 5, 20]}
  di:
    params: {method: di}
    space: {data.bias: *bias, weight_decay: *decay, lr: [3e-4, 1e-3, 3e-3]}
  lnl:
    params: {method: lnl}
    space: {data.bias: *bias, weight_decay: *decay, lnl_reversal: [0.01, 0.1, 1]}
  debian:
    params: {method: debian}
    space: {data.bias: *bias, weight_decay: *decay, debian_weight: [1, 10, 100]}
