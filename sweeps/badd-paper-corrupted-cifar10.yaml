description: >
  For a GPU. The BAdd paper's Table 6: Corrupted-CIFAR10
trainer: badd
data: corrupted-cifar10
params:
  backbone: resnet18
  augment: pad_crop
  bias_source: projection
  epochs: 100
  schedule: cosine
  lr: 1e-3
  batch_size: 128
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives: [accuracy, rd]
space:
  data.q: [0.95, 0.98, 0.99, 0.995]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
  # The rivals have their authors' settings where those are known, and otherwise the defaults.
  end: {params: {method: end}}
  rebias: {params: {method: rebias}}
  lff: {params: {method: lff}}
  fairkl: {params: {method: fairkl}}
  flac: {params: {method: flac}}
# If fairtune warns that `valid` is as biased as train, add --set data.val_from=test.
