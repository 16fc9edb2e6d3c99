"""LLE (Li et al., "A Whac-A-Mole Dilemma: Shortcuts Come in Multiples Where Mitigating One
Amplifies Others").

Here the head that tells the kinds apart reads detached features. A function of `lle_augment` gets
the images before any crop or `augment`, and None for the files of the MNIST sets.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from fairtune.core.errors import FairtuneError, InputError
from fairtune.core.plugins.importing import line_of, load
from fairtune.data.values import Texts
from fairtune.model.images.architecture import Architecture
from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.model.images.networks import HeadEnsemble
    from fairtune.trainers.images.run import Batch


class LLE(ImageMethod):
    """Each image comes plain or with one shortcut changed, and trains the head for that kind.

    A further head tells the kinds apart, and weights the others in prediction.
    """

    takes_head_epochs = False
    function_settings = ("lle_augment",)

    lle_augment: Texts = ()

    def check_settings(self) -> None:
        if not self.lle_augment:
            raise InputError(
                "params.lle_augment: lle needs a function for each known shortcut, which changes "
                "it in a batch of images: `lle_augment: [my_file.py:swap_background]`"
            )

    def inference_network(self) -> Architecture:
        return replace(super().inference_network(), heads=1 + len(self.lle_augment))

    def loss(self, batch: Batch) -> Tensor:
        head = cast("HeadEnsemble", self.run.network.head)
        rows, kinds = batch.rows.cpu(), torch.randint(1 + len(self.lle_augment), batch.rows.shape)
        images = self.run.pixels.whole(rows).float()
        for kind, name in enumerate(self.lle_augment, start=1):
            if (is_of_kind := kinds == kind).any():
                images[is_of_kind] = self._shifted(name, images[is_of_kind], rows[is_of_kind])
        batch.images, kinds = self.run.images.views_of(images), kinds.to(images.device)
        own = head.each(batch.features).take_along_dim(kinds[:, None, None], dim=1).squeeze(1)
        # Detached, or the features would learn to show the very shortcuts that were changed.
        kind_loss = functional.cross_entropy(head.kind(batch.features.detach()), kinds)
        return functional.cross_entropy(own, batch.labels) + kind_loss

    def _shifted(self, name: str, images: Tensor, rows: Tensor) -> Tensor:
        code = self.settings.functions[name]
        function: Any = load(code)
        files = self.run.files and [self.run.files[row] for row in rows.tolist()]
        try:
            shifted = function(images, files)
        except Exception as error:
            error.add_note(f"in {name} {line_of(error, code)}")
            raise
        if not isinstance(shifted, torch.Tensor) or shifted.shape != images.shape:
            raise FairtuneError(f"{name} must return a tensor of the shape that its images have")
        return shifted.to(images)
