"""The MLflow mirror. Only worker processes import it, since it changes their environment."""

import os

# MLflow reads some of these as it is imported.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
)
