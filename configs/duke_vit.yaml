# DukeMTMC Group with ViT-B and DPT depth. The model's keys are the defaults, which `grouprw keys` lists.
data: {format: duke, root: data/duke}
trainer: {max_steps: 1500, val_check_interval: 250}
