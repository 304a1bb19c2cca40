"""Matching the user's own pictures: the Python API, and what `grouprw match` runs."""
