# Bag labels miscalibrate instance scores, so the threshold is searched along with the penalty.
alpha: {low: 0.1, high: 1.0}
threshold: {low: 0.3, high: 0.9}
pooling: [noisy_or, max]
