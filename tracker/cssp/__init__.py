"""The configuration space search problem (CSSP): from a model and features to a configuration."""
