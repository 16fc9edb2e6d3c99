"""The columns that every exported model answers with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairtune.core.counts import Array

OUTPUT_TYPES = {"prediction": "string", "score": "double", "predicted_label": "string"}
"""Each column's type in an MLflow signature."""


def predictions(about: Mapping[str, Any], predicted: Array, score: Array) -> pd.DataFrame:
    """Name each row's class, given by its code: as results do, and as the training file did.

    Of scores for more than two classes, the highest is given.
    """
    names = about["classes"]
    spellings = about["preprocessing"].get("spellings", names)
    return pd.DataFrame(
        {
            "prediction": np.array(names, object)[predicted],
            "score": score if score.ndim == 1 else score.max(axis=1),
            "predicted_label": np.array(spellings, object)[predicted],
        }
    )
