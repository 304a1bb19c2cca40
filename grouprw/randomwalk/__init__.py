"""The trained method: a ViT with depth, a random walk and inter-graph attention (arXiv 2410.05808)."""
