"""The code of a registered model. MLflow copies this file, and runs it to load the model.

The copies must work with later releases, so this file imports only public names of `tracker`.
"""

from dataclasses import asdict

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from tracker import Recommender, describe_instance


class RecommenderModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.recommender = Recommender.load(context.artifacts["recommender"])

    def predict(
        self, context: object, model_input: pd.DataFrame, params: object = None
    ) -> pd.DataFrame:
        """Return a recommendation per row, from its feature columns and its optional `file`."""
        frame = pd.DataFrame(model_input)
        recommendations = []
        # `to_dict` returns no records for a frame that has rows but no columns.
        for row in frame.to_dict("records") or [{}] * len(frame):
            name = row.pop("instance", "")
            features = {key: None if pd.isna(value) else value for key, value in row.items()}
            if file := features.pop("file", None):
                file_instance_name, computed_features = describe_instance(file)
                name = name or file_instance_name
                features = computed_features | features
            recommendations.append(asdict(self.recommender.recommend(features, name)))
        return pd.DataFrame(recommendations, index=frame.index)


set_model(RecommenderModel())
