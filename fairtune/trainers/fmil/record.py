"""The `fmil` trainer's record."""

from fairtune.trainers.fmil.predictor import TablePredictor
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.record import Deferred, Trainer

FMIL = Trainer(
    name="fmil",
    settings=FmilSettings,
    train=Deferred("fairtune.trainers.fmil.trainer:train"),
    load=TablePredictor,
    inputs=("bags",),
    max_pack=16,
    # A GPU spends a small step on launching kernels, whatever their width.
    max_gpu_pack=64,
    gpu_share=0.25,
    uses_torch=True,
    reports_epochs=True,
)
