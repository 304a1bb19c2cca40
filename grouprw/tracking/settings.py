"""The defaults of `grouprw track`, apart from the code that needs torch."""

INTERVAL = 0.85
"""Seconds from one keyframe to the next."""
THRESHOLD = 0.8
"""Of the detector. It is lower than for single pictures, since a whole track is judged again."""
