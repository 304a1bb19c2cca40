"""What every method shares: the contract, describing, shortlists, metrics and calibration."""
