description: >
  For a GPU. The BAdd paper's Table 7: Waterbirds
trainer: badd
data: waterbirds
params:
  backbone: resnet50
  pretrained: true
  augment: resized_crop
  epochs: 300
  bias_epochs: 5
  schedule: constant
  lr: 1e-3
  batch_size: 128
  weight_decay: 1e-4
  head_epochs: 20
sampler: grid
seeds: [0, 1, 2, 3, 4]
objectives: [unbiased_accuracy, worst_group_accuracy]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
  groupdro: {params: {method: groupdro}}
  dfr: {params: {method: dfr, dfr_epochs: 20}}
  jtt: {params: {method: jtt, jtt_epochs: 60, jtt_repeats: 100}}
# Two more need options, and a --name of their own.
# DFR as published: --study dfr --set params.dfr_rows=held_out --set data.reweighting=0.5
# DISC: --study vanilla --set params.method=disc --set params.disc_concepts=FOLDER
