"""From scores to results: the protocol, metrics and calibration."""
