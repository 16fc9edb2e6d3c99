description: Accuracy against fairness on Adult, learned from the labels of bags of 5
trainer: fmil
data: {name: adult, bag_size: 5}
params: {epochs: 20}
sampler: tpe
trials: 48
seeds: [0, 1, 2]
objectives: [accuracy, rd]
studies:
  rd:
    params: {constraint: rd}
    space: fmil-rd
  eo:
    params: {constraint: eo}
    space: fmil-eo
    objectives: [accuracy, eo]
  # Sees every instance's label, so it shows what bag labels cost. Same budget, same ranges.
  supervised:
    params: {method: freg, constraint: rd}
    space: freg
    reference: true
