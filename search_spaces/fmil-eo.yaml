alpha: {low: 0.1, high: 1.0}
lambda: {low: 0.5, high: 0.95}
warmup_epochs: {low: 0, high: 10}
