# After small.yaml: the smaller and plainer recipe under which docs/results.md runs the paper's table 4.
model:
  encoder: {backbone: vit_small_patch14_dinov2.lvd142m, mirror: false}
  loss: {memory: 0, contrast: 1, noise: 0.5, scatter: 0, scale: 16, margin: 0.25}
  optimiser: {lr: 5.0e-5, head_lr: 2.0e-2, head_betas: [0.9, 0.999]}
trainer: {max_steps: 120}
