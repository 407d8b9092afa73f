"""Instances: file parsers, array representation, storage, features and generators."""
