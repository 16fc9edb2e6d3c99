# One range for every method: FAAR's scores run low, FAAB's and FAttMIL's high.
alpha: {low: 0.1, high: 1.0}
threshold: {low: 0.1, high: 0.98}
