# fmil-paper, and the confidence that the eo penalty's pseudo-labels need.
alpha: {low: 0.1, high: 1.0}
threshold: {low: 0.1, high: 0.98}
lambda: {low: 0.5, high: 0.95}
