"""What `train.py` and `test.py` add to a stock Trainer."""
