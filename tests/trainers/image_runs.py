"""Short image runs, and methods set up outside a run, for the tests of the image trainer."""

import io

from PIL import Image

from fairtune.trainers.images.progress import Progress
from fairtune.trainers.images.run import ImageRun
from fairtune.trainers.protocol import Checkpoint


class EveryEpoch(Checkpoint):
    def __init__(self, start=None):
        self.start, self.saved = start, []

    def load(self):
        return self.start

    def offer(self, state):
        self.saved.append(state())


def png_of(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return file.getvalue()


def method_of(job, split="train"):
    """The job's method with its run and network, but not yet set up."""
    method = job.settings[0].new_method()
    method.run = run = ImageRun(job, Progress(job.checkpoint), method.needs_bias_labels, split)
    run.network = method.build_network(run.pixels.size, run.labels.classes)
    return method
