"""Load the champion and the features for a recommendation, and write output files."""
