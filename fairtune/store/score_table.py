"""A run's scores on one split as a DataFrame."""

from typing import Any

import pandas as pd

from fairtune.core.scores import Scores


def score_table(scores: Scores) -> pd.DataFrame:
    """One row for each held-out row, with groups and classes by name."""
    truth = scores.truth
    classes = list(truth.vocabulary.classes)
    known = {"row": truth.row, "cluster": truth.cluster, "weight": truth.weight}
    columns: dict[str, Any] = {name: each for name, each in known.items() if each is not None}
    for attribute, groups in truth.vocabulary.attributes.items():
        columns[f"group_{attribute}"] = pd.Categorical.from_codes(
            truth.group[attribute], pd.Index(groups)
        )
    for name, codes in {"label": truth.label, "predicted": scores.predicted}.items():
        columns[name] = pd.Categorical.from_codes(codes, pd.Index(classes))
    if scores.score is not None:
        names = ["score"] if scores.score.ndim == 1 else [f"score_{each}" for each in classes]
        columns |= dict(zip(names, scores.score.reshape(len(truth), -1).T, strict=True))
    return pd.DataFrame(columns)
