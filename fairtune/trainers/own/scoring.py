"""Checking that the scores which a user's function returned mean what fairtune takes them for."""

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import quoted
from fairtune.core.scores import Scores, Truth
from fairtune.data.table.column import listed
from fairtune.trainers.own.returned import WrongReturn

# Half-precision probabilities add up to 1 no better than this.
_ROUNDING = 0.01


def with_scores(split: str, truth: Truth, predicted: Array | None, score: Array | None) -> Scores:
    """Pair a split's rows with a function's classes, its scores, or both."""
    if score is None:
        assert predicted is not None
        return Scores(truth, predicted)
    if fault := _fault(score, predicted, truth.vocabulary.classes):
        raise WrongReturn(f"{split}: score {fault}", show_the_right_one=False)
    return truth.scored(score, predicted)


def _fault(score: Array, predicted: Array | None, classes: tuple[str, ...]) -> str | None:
    if (score.shape[1] if score.ndim == 2 else 2) != len(classes):
        return (
            f"has the shape {score.shape}, and there are {len(classes):,} classes; give a column "
            f"for each, in the order {listed(classes)}"
        )
    are_fractions = 0 <= score.min() <= score.max() <= 1
    if score.ndim == 2 and not (
        are_fractions and np.allclose(score.sum(axis=1), 1, atol=_ROUNDING)
    ):
        return "has rows that aren't probabilities adding up to 1; for logits, take the softmax"
    if predicted is None and not are_fractions:
        return (
            f"runs from {score.min():.4g} to {score.max():.4g}, so it is no probability; give "
            "probabilities, or give predicted too"
        )
    if predicted is not None and len(classes) == 2 and 0 < predicted.sum() < len(predicted):
        second = score if score.ndim == 1 else score[:, 1]
        if second[predicted == 1].max() < second[predicted == 0].min():
            return (
                f"is lowest where predicted is {quoted(classes[1])}; it must rise with the chance "
                "of that class"
            )
    return None
