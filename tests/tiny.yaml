# The smallest real model: a ViT of timm's own tests, with random weights.
data: {groups_per_batch: 3, views_per_group: 2, val_share: 0.35}
model:
  depth: {source: geometry}
  encoder: {backbone: test_vit, pretrained: false, size: [64, 32], parts: 2}
  matcher: {width: 8}
  optimiser: {lr: 2.0e-3, head_lr: 5.0e-3}
trainer: {max_steps: 4, precision: 32-true, log_every_n_steps: 2}
wandb: {mode: disabled}
