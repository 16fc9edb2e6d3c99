# fmil-rd without the pooling, which a method with instance labels doesn't use.
alpha: {low: 0.1, high: 1.0}
threshold: {low: 0.3, high: 0.9}
