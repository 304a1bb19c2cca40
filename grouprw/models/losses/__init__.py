"""Losses train the encoder and the matcher."""
