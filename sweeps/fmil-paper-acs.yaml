description: The FMIL paper's comparison on ACSIncome, with one budget and threshold search for all
trainer: fmil
data: {name: acs-income, states: [ga], bag_size: 5}
params: {epochs: 20}
space: fmil-paper
sampler: tpe
trials: 48
seeds: [0, 1, 2]
objectives: [accuracy, rd]
keep_models: front
# "warm" is the paper's star: FMIL* and FAttMIL*. Noisy-OR pooling is not in the paper.
studies:
  fmil-rd: {params: {method: fmil, pooling: max}}
  fmil-warm-rd: {params: {method: fmil, pooling: max, warmup_epochs: 5}}
  fattmil-rd: {params: {method: fattmil}}
  fattmil-warm-rd: {params: {method: fattmil, warmup_epochs: 5}}
  noisy-or-warm-rd: {params: {method: fmil, pooling: noisy_or, warmup_epochs: 5}}
  faab-rd: {params: {method: faab}}
  faar-rd: {params: {method: faar}}
  freg-rd: {params: {method: freg}, reference: true}

  fmil-eo: &eo
    params: {method: fmil, pooling: max, constraint: eo}
    space: fmil-paper-pseudo-labels
    objectives: [accuracy, eo]
  fmil-warm-eo: {<<: *eo, params: {method: fmil, pooling: max, constraint: eo, warmup_epochs: 5}}
  fattmil-eo: {<<: *eo, params: {method: fattmil, constraint: eo}}
  fattmil-warm-eo: {<<: *eo, params: {method: fattmil, constraint: eo, warmup_epochs: 5}}
  noisy-or-warm-eo:
    {<<: *eo, params: {method: fmil, pooling: noisy_or, constraint: eo, warmup_epochs: 5}}
  faab-eo: {params: {method: faab, constraint: eo}, objectives: [accuracy, eo]}
  faar-eo: {params: {method: faar, constraint: eo}, objectives: [accuracy, eo]}
  freg-eo: {params: {method: freg, constraint: eo}, objectives: [accuracy, eo], reference: true}

  # As a user with no instance label would search. Choose with --against bag_accuracy.
  bag-labels-only:
    params: {method: fmil, pooling: noisy_or, warmup_epochs: 5}
    objectives: [bag_accuracy, rd]
