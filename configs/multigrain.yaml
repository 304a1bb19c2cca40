# The untrained matcher (arXiv 2407.14620): python test.py --config multigrain.yaml --data.root DIR
# Add --data.format csg, road or duke for those datasets, and --ckpt FILE for a trained model's person features.
method: multigrain
