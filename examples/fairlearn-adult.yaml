description: Fairlearn's ExponentiatedGradient over decision trees, on Adult
trainer: fairlearn_adult.py:train
data: adult
params: {max_iter: 10}
space:
  bound: {low: 0.002, high: 0.1, log: true}
  max_depth: {low: 3, high: 10}
trials: 16
objectives: [accuracy, rd]
