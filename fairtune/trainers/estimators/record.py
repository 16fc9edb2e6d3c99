"""The record of an estimator's class."""

import sys

from fairtune.core.errors import InputError
from fairtune.core.plugins.code import Code
from fairtune.trainers.estimators.settings import EstimatorSettings
from fairtune.trainers.record import Deferred, Trainer


def estimator_trainer(name: str, found: type, source: Code | None = None) -> Trainer:
    """The record of a class from the user's `source`, or from a library. Raises `InputError`."""
    for method in ("fit", "predict_proba"):
        if not hasattr(found, method):
            raise InputError(
                f"{name}: the class has no {method}; a trainer's class needs fit(x, y), and "
                "predict_proba(x) for each row's probabilities"
            )

    class Settings(EstimatorSettings):
        estimator = found
        code = source

    library = sys.modules.get(found.__module__.partition(".")[0])
    return Trainer(
        name=name,
        code=source,
        version=1 if source else str(getattr(library, "__version__", 1)),
        settings=Settings,
        train=Deferred("fairtune.trainers.estimators.trainer:train"),
        load=Deferred("fairtune.trainers.own.predictor:load"),
        uses_torch=bool(source and source.imports_torch),
        adjusts=True,
    )
