"""DISC (Wu et al., "Discover and Cure: Concept-aware Mitigation of Spurious Correlation").

Here a concept's direction is a difference of mean features, environments are paired anew every
epoch, and cells aren't reweighted.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.core.errors import InputError
from fairtune.trainers.images import concepts
from fairtune.trainers.images.concepts import ConceptFolder
from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod, Stage

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch

_IMAGES_AT_ONCE = 64


class DISC(ImageMethod):
    """Plain training, then more with each class's spurious concepts blended into the others."""

    takes_head_epochs = False
    weight_files = ("disc_concepts",)

    disc_concepts: ConceptFolder = ()
    disc_epochs: int = ImageMethod.setting(4, ge=1, search=[2, 4, 10])
    disc_clusters: int = ImageMethod.setting(3, ge=2, search=[2, 3, 4])

    def check_settings(self) -> None:
        if len(self.disc_concepts) != 1:
            raise InputError(
                "params.disc_concepts: disc needs one folder, which holds a folder of images for "
                "each concept that a class may lean on"
            )

    def check(self, size: int) -> None:
        concepts.ConceptBank(self.disc_concepts[0], size)

    def last_stage_settings(self) -> set[str]:
        return {"disc_concepts", "disc_epochs", "disc_clusters"}

    def setup(self) -> None:
        self.bank = concepts.ConceptBank(self.disc_concepts[0], self.run.pixels.size)
        self.cluster = torch.zeros_like(self.run.labels.target)
        self.concept_chances = torch.zeros(self.run.labels.classes, len(self.bank))
        self.rows_seen = 0

    def stages(self) -> list[Stage]:
        cure = Stage(self.disc_epochs, self.cure_loss, start=self._find_clusters)
        return [Stage(self.settings.epochs), cure]

    def cure_loss(self, batch: Batch) -> Tensor:
        """Cross-entropy on the images, and on blends of them with other classes' concepts."""
        if self.rows_seen % len(self.cluster) == 0:
            self._discover()
        self.rows_seen += len(batch.rows)
        chances = self.concept_chances[batch.labels.cpu()]
        drawn = self.bank.drawn(torch.multinomial(chances + 1e-30, 1).flatten())
        share = torch.distributions.Beta(2.0, 2.0).sample((len(drawn),)) * chances.any(dim=1)
        blends, images = batch.again(), batch.images.float()
        blends.images = images.lerp(drawn.to(images), share.view(-1, 1, 1, 1).to(images))
        return self.loss(batch) + functional.cross_entropy(blends.logits, batch.labels)

    def _find_clusters(self) -> None:
        run = self.run
        self.cluster = concepts.clusters(
            self._train_features(), run.labels.target, self.disc_clusters, run.seed
        )

    def _discover(self) -> None:
        """Weigh the concepts anew, in environments of one cluster from each class."""
        run, labels = self.run, self.run.labels
        features = self._train_features()
        pairing = torch.rand(labels.classes, self.disc_clusters).argsort(dim=1).to(run.device)
        with torch.no_grad():
            parts = torch.arange(len(self.bank.concept)).split(_IMAGES_AT_ONCE)
            of_bank = torch.cat(
                [run.network.features(self.bank[at].to(run.device)) for at in parts]
            )
            sensitivity, dominant = concepts.sensitivities(
                features,
                run.network.head(features),
                labels.target,
                pairing[labels.target, self.cluster],
                concepts.directions(of_bank, self.bank.concept),
            )
        is_of_another = dominant.cpu() != torch.arange(labels.classes)[:, None]
        self.concept_chances = is_of_another * sensitivity.cpu()
        run.network.train()

    def _train_features(self) -> Tensor:
        network = self.run.network.eval().frozen()
        return self.run.pixels.for_all_rows(lambda rows, images: network.features(images))
