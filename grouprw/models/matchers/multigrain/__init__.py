"""The untrained matcher: people, pairs and triples at once (arXiv 2407.14620)."""
