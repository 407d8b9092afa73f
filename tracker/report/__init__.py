"""The HTML report of a family, and the plots that it shares with the MLflow mirror."""
