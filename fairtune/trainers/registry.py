"""The trainers that a sweep can name."""

from fairtune.trainers.badd.settings import BaddSettings
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.protocol import TrainerSettings

TRAINERS: dict[str, type[TrainerSettings]] = {"fmil": FmilSettings, "badd": BaddSettings}

PREDICTORS = {
    "fmil": "fairtune.trainers.fmil.predictor:TablePredictor",
    "badd": "fairtune.trainers.badd.predictor:ImagePredictor",
}
"""What applies a trainer's stored weights. Named, since it may import PyTorch."""
