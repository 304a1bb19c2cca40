# Road Group with ViT-B and DPT depth. The model's keys are the defaults, which `grouprw keys` lists.
data: {format: road, root: data/road}
trainer: {max_steps: 1500, val_check_interval: 250}
