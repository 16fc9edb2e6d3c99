"""DFR (Kirichenko et al., "Last Layer Re-Training is Sufficient for Robustness to Spurious
Correlations")."""

from fairtune.trainers.images.method import ImageMethod, Stage


class DFR(ImageMethod):
    """Plain training, then the last layer again on batches that draw every cell equally often.

    They come from train. The paper's come from the validation set, which here must stay unseen.
    """

    needs_bias_labels = True
    takes_head_epochs = False

    dfr_epochs: int = ImageMethod.setting(5, ge=1, search=[1, 2, 5, 10])

    def stages(self) -> list[Stage]:
        balanced = self.run.labels.balancing_weights
        return [
            Stage(self.settings.epochs),
            Stage(self.dfr_epochs, chances=balanced, head_only=True),
        ]
