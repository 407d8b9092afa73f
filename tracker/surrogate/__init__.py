"""The censored Gaussian process and its prior."""
