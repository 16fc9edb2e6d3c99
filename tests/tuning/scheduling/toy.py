"""A trainer that takes no time. A run's accuracy is its `quality`."""

import numpy as np

from fairtune.trainers.protocol import Stopped, Trained, TrainerSettings
from fairtune.trainers.record import Deferred, Trainer

EPOCHS = 9


class ToySettings(TrainerSettings):
    quality: float = 0.9
    shape: int = 0
    """Runs of different shapes share no pack."""
    base: int = 0
    """The shared model that it needs, if not 0."""
    stem: float = 0
    """What decides its shared start, if not 0."""
    most: int = 0
    """The most runs like it in a pack, if not 0."""

    def shared_start(self):
        return {"stem": self.stem} if self.stem else None

    def most_in_pack(self):
        return self.most or None

    def pack_key(self):
        return self.shape

    def shared_model(self):
        return {"base": self.base} if self.base else None

    def judged_epochs(self):
        return range(1, EPOCHS + 1)


def scores(data, split, quality):
    truth = data.truth(split)
    is_right = np.arange(len(truth)) < quality * len(truth)
    return truth.scored(np.where(is_right, truth.label, 1 - truth.label))


def train(job):
    val = {place: scores(job.data, "val", each.quality) for place, each in enumerate(job.settings)}
    outcomes = {}
    for epoch in range(1, EPOCHS):
        for place in job.to_stop(epoch, val):
            del val[place]
            outcomes[place] = Stopped([{"train_loss": 1.0}] * epoch, epoch)
    for place in val:
        quality = job.settings[place].quality
        outcomes[place] = Trained(
            {split: scores(job.data, split, quality) for split in ("val", "audit", "test")},
            curve=[{"train_loss": 1.0}] * EPOCHS,
            weights={"quality": np.array([quality]), **(job.shared or {})},
        )
    return [outcomes[place] for place in range(len(job.settings))]


def train_shared(job):
    return {"base": np.array([job.settings[0].base])}


TOY = Trainer(
    name="toy",
    settings=ToySettings,
    train=Deferred("tests.tuning.scheduling.toy:train"),
    train_shared=Deferred("tests.tuning.scheduling.toy:train_shared"),
    inputs=("bags",),
    max_pack=4,
    max_gpu_pack=4,
    gpu_share=0.5,
    reports_epochs=True,
)
