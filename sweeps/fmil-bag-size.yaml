description: What larger bags cost on Adult, with about 640 rows a batch at every size
trainer: fmil
data: {name: adult}
params: {epochs: 20}
space: fmil-rd
sampler: tpe
trials: 48
seeds: [0, 1, 2]
objectives: [accuracy, rd]
keep_models: front
studies:
  # A bag of one gives its instance's label away.
  bags-of-1: {data: {bag_size: 1}, params: {batch_size: 640}, reference: true}
  bags-of-2: {data: {bag_size: 2}, params: {batch_size: 320}}
  bags-of-5: {data: {bag_size: 5}, params: {batch_size: 128}}
  bags-of-10: {data: {bag_size: 10}, params: {batch_size: 64}}
  bags-of-20: {data: {bag_size: 20}, params: {batch_size: 32}}
