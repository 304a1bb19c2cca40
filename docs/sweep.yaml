# wandb sweep docs/sweep.yaml, then wandb agent ID in the checkout. It optimises validation mAP, never the test's.
program: train.py
method: bayes
metric: {name: val/mAP, goal: maximize}
command: ["${env}", "${interpreter}", "${program}", --config, csg_vit.yaml, "${args}"]
parameters:
  model.optimiser.lr: {distribution: log_uniform_values, min: 2.0e-5, max: 3.0e-4}
  model.optimiser.layer_decay: {values: [0.8, 0.9, 1.0]}
  model.loss.noise: {values: [0.25, 0.5, 0.75]}
  model.encoder.parts: {values: [2, 4, 8]}
