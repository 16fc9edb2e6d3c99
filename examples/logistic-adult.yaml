description: Logistic regression on Adult, with a penalty on the gap between the sexes
trainer: logistic_trainer.py:LOGISTIC
data: adult
space:
  penalty: {low: 0.01, high: 3.0, log: true}
trials: 16
