"""Scenarios and model versions: resolve, fit, save, promote and exclude."""
