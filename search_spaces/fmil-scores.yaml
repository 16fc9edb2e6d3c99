# For `adjust: true`. A decision rule sets the threshold, so that isn't searched.
alpha: {low: 0.1, high: 1.0}
pooling: [noisy_or, max]
