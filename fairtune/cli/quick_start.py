"""Sparing a short command the imports that it has no use for."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairtune.spec.model import StudySpec


def import_lightgbm_alone(studies: Iterable["StudySpec"]) -> None:
    """Import LightGBM without scikit-learn, which saves half a second, if the studies allow.

    `LGBMClassifier` then doesn't work in this process, so no code of the user's may run in it.
    """
    is_all_ours = all(study.trainer == "trees" and not study.metrics for study in studies)
    if is_all_ours and "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import lightgbm  # noqa: F401
        finally:
            del sys.modules["sklearn"]
