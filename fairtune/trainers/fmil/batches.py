"""Batches of whole bags. Rows are not padded, so a bag costs only as much as its rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairtune.counts import Vocabulary
from fairtune.data.dataset import Split


@dataclass(frozen=True)
class Inputs:
    numbers: Tensor
    codes: Tensor

    @classmethod
    def of(cls, split: Split, device: str) -> "Inputs":
        return cls(torch.tensor(split.x, device=device), torch.tensor(split.codes, device=device))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Tensor | slice) -> "Inputs":
        return Inputs(self.numbers[rows], self.codes[rows])


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    label: Tensor
    """By row, as the method knows it: never the true one for a weak method."""
    groups: list[Tensor]
    """For each protected attribute, a one-hot (row, group) matrix."""
    bag: Tensor
    """Each row's bag, numbered from 0 within the batch."""
    bag_label: Tensor


class BagBatches:
    """The training split on its device, reshuffled each time it is iterated."""

    def __init__(
        self, split: Split, vocabulary: Vocabulary, bags_per_batch: int, seed: int, device: str
    ) -> None:
        self._bag, bag_label = split.bags()
        self._inputs = Inputs.of(split, device)
        like = self._inputs.numbers
        self._label = torch.tensor(split.y, device=device)
        self._groups = [
            torch.eye(len(values)).to(like)[torch.tensor(split.group[attribute], device=device)]
            for attribute, values in vocabulary.attributes.items()
        ]
        self._bag_label = torch.tensor(bag_label).to(like)
        self._bags_per_batch = bags_per_batch
        self.rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return -(-len(self._bag_label) // self._bags_per_batch)

    def __iter__(self) -> Iterator[Batch]:
        bag_order = self.rng.permutation(len(self._bag_label))
        bag_place = np.argsort(bag_order)[self._bag]
        row_order = np.argsort(bag_place, kind="stable")
        batch_of_row, bag_in_batch = np.divmod(bag_place[row_order], self._bags_per_batch)
        sizes = np.bincount(batch_of_row).tolist()
        device = self._label.device
        for rows, bag, bags in zip(
            torch.tensor(row_order, device=device).split(sizes),
            torch.tensor(bag_in_batch, device=device).split(sizes),
            torch.tensor(bag_order, device=device).split(self._bags_per_batch),
            strict=True,
        ):
            groups = [one_hot[rows] for one_hot in self._groups]
            yield Batch(self._inputs[rows], self._label[rows], groups, bag, self._bag_label[bags])
