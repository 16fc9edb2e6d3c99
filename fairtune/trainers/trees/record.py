"""The `trees` trainer's record."""

from fairtune.trainers.record import Deferred, Trainer
from fairtune.trainers.trees.settings import TreesSettings

TREES = Trainer(
    name="trees",
    settings=TreesSettings,
    train=Deferred("fairtune.trainers.trees.trainer:train"),
    load=Deferred("fairtune.trainers.trees.predictor:TreesPredictor"),
    inputs=("table", "bags"),
    requirements=("lightgbm", "scipy"),
    adjusts=True,
    starts_at_defaults=True,
)
