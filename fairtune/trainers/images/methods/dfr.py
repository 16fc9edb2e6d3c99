"""DFR (Kirichenko et al., "Last Layer Re-Training is Sufficient for Robustness to Spurious
Correlations")."""

from fairtune.trainers.images.labels import balancing_weights
from fairtune.trainers.images.methods.vanilla import Phase, Vanilla


class DFR(Vanilla):
    """Vanilla, then its head again on batches that draw every (class, bias) cell equally often.

    They come from train. The paper's come from the validation set, which here must stay unseen.
    """

    def head_phase(self) -> Phase:
        return Phase(self.settings.dfr_epochs, self.loss, balancing_weights(self.labels.cells()))
