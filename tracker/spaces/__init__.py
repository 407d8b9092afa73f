"""Configuration spaces: parameters, forbidden clauses, one-hot encoding and file formats."""
