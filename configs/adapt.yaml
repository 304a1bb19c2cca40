# An overlay that adapts a trained model to the groups.csv of `grouprw follow`, whose labels are few and not all right:
# python train.py --config small.yaml --config adapt.yaml --init_from CHECKPOINT --data.root FOLLOWED
model:
  optimiser: {lr: 1.5e-5, head_lr: 1.0e-3}
trainer: {max_steps: 60}
