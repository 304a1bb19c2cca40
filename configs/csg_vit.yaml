# CSG with ViT-B and DPT depth. The model's keys are the defaults, which `grouprw keys` lists.
data: {format: csg, root: data/csg}
trainer: {max_steps: 13000}
