"""The record of the trainer for images, which sweeps name as `images` or `badd`."""

from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.record import Deferred, Trainer

IMAGES = Trainer(
    name="badd",
    settings=BaddSettings,
    train=Deferred("fairtune.trainers.images.trainer:train"),
    train_shared=Deferred("fairtune.trainers.images.trainer:train_shared"),
    explain=Deferred("fairtune.trainers.images.gradcam:explain"),
    load=Deferred("fairtune.trainers.images.predictor:ImagePredictor"),
    bundle=Deferred("fairtune.trainers.images.frozen_backbone:with_backbone"),
    max_pack=16,
    max_gpu_pack=16,
    inputs=("images",),
    requirements=("timm", "torch", "torchvision"),
    gpu_share=0.5,
    uses_torch=True,
    reports_epochs=True,
)
