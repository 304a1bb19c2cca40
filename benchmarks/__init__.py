"""Speed as ratios within one run, and accuracy on real data. `python -m benchmarks --help` lists the cases."""
