"""Batches of whole bags. Rows are not padded, so a bag costs only as much as its rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairtune.data.dataset import Dataset
from fairtune.trainers.fmil.features import Features, Inputs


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

    def __init__(self, data: Dataset, bags_per_batch: int, seed: int, device: str) -> None:
        split = data["train"]
        bag, bag_label = split.bags()
        self._rows_by_bag = np.argsort(bag, kind="stable")
        self._bag_size = np.bincount(bag, minlength=len(bag_label))
        self._features = Features(split, data.categories, device)
        like = torch.tensor(split.x[:0], device=device)
        self._label = torch.tensor(split.y, device=device)
        self._groups = [
            torch.eye(len(values)).to(like)[torch.tensor(split.group[attribute], device=device)]
            for attribute, values in data.vocabulary.attributes.items()
        ]
        self._bag_label = torch.tensor(bag_label).to(like)
        self._bags_per_batch = bags_per_batch
        self.rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return -(-len(self._bag_label) // self._bags_per_batch)

    def __iter__(self) -> Iterator[Batch]:
        bag_order = self.rng.permutation(len(self._bag_label))
        bag_size = self._bag_size[bag_order]
        moved_by = self._bag_size.cumsum()[bag_order] - bag_size.cumsum()
        bag_place = np.repeat(np.arange(len(bag_order)), bag_size)
        row_order = self._rows_by_bag[np.arange(len(bag_place)) + moved_by[bag_place]]
        batch_of_row, bag_in_batch = np.divmod(bag_place, self._bags_per_batch)
        sizes = np.bincount(batch_of_row).tolist()
        rows, bag, bags = (
            torch.tensor(each, device=self._label.device)
            for each in (row_order, bag_in_batch, bag_order)
        )
        for inputs, label, own_bag, bag_label, *groups in zip(
            self._features.in_batches(row_order, sizes),
            self._label[rows].split(sizes),
            bag.split(sizes),
            self._bag_label[bags].split(self._bags_per_batch),
            *(one_hot.index_select(0, rows).split(sizes) for one_hot in self._groups),
            strict=True,
        ):
            yield Batch(inputs, label, groups, own_bag, bag_label)
