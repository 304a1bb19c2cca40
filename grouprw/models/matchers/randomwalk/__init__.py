"""The trained matcher: a random walk and inter-graph attention (arXiv 2410.05808)."""
