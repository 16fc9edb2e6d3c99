description: >
  For a GPU. The BAdd paper's Table 9: UrbanCars
trainer: badd
data: urbancars
params:
  backbone: resnet50
  pretrained: true
  augment: flip
  epochs: 100
  bias_epochs: 5
  schedule: constant
  lr: 1e-3
  batch_size: 128
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives:
  - in_distribution_accuracy
  - accuracy_gap_background
  - accuracy_gap_object
  - accuracy_gap_background_and_object
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
  groupdro: {params: {method: groupdro}}
  dfr: {params: {method: dfr, dfr_epochs: 20}}
  # The rivals have their authors' settings where those are known, and otherwise the defaults.
  lff: {params: {method: lff}}
  jtt: {params: {method: jtt, jtt_repeats: 100}}
  debian: {params: {method: debian}}
# Two more need options, and a --name of their own.
# DFR as published: --study dfr --set params.dfr_rows=held_out --set data.reweighting=0.5
# LLE: --study vanilla --set params.method=lle --set params.lle_augment=FILE.py:FUNCTION
