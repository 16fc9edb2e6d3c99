"""Plain training, the baseline."""

from fairtune.trainers.images.method import ImageMethod


class Vanilla(ImageMethod):
    """Minimises cross-entropy, and does nothing about the bias."""

    def last_stage_settings(self) -> set[str]:
        return set()
