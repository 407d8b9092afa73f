"""Read tables of results, features and splits, and register model files."""
