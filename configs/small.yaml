# A CPU-sized recipe for DIR/groups.csv: python train.py --config small.yaml --data.root DIR
data: {groups_per_batch: 6, views_per_group: 2}
model:
  depth: {source: geometry}
  encoder: {backbone: vit_base_patch14_dinov2.lvd142m, size: [126, 42], mirror: true, drop_path: 0}
  loss: {memory: 5, contrast: 1.3, noise: 0, scale: 12, margin: 0.5}
  optimiser: {lr: 6.0e-5, layer_decay: 0.85, head_lr: 3.0e-2, head_betas: [0.7, 0.95]}
trainer: {max_steps: 180, val_check_interval: 90, checkpoint_interval: 90}
