# DukeMTMC Group with ViT-B and DPT depth. Keys that are not here have the defaults, which `grouprw keys` lists.
data: {format: duke, root: data/duke}
model:
  encoder: {mirror: true}
  optimiser: {head_lr: 5.0e-3} # a short run leaves the matcher under-trained at the default
trainer: {max_steps: 1500, val_check_interval: 250}
