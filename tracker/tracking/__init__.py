"""The MLflow mirror and its process."""
