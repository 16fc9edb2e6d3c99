"""Batches of whole bags. Rows are not padded, so a bag costs only as much as its rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairtune.core.counts import Array
from fairtune.data.dataset import Dataset
from fairtune.trainers.fmil.features import Inputs, SparseFeatures


@dataclass(frozen=True)
class BagBatch:
    inputs: Inputs
    label: Tensor
    """By row, as the method knows it: never the true one for a weak method."""
    groups: list[Tensor]
    """For each grouping that gaps are over, a (row, group) matrix with each row's weight."""
    bag: Tensor
    """Each row's bag, numbered from 0 within the batch."""
    bag_label: Tensor
    weight: Tensor | None = None
    """By row, scaled to a mean of 1 over train. None if all rows weigh the same."""
    bag_weight: Tensor | None = None
    """Each bag's is the mean of its rows'."""

    def weigh_bags(self, by_bag: Tensor) -> Tensor:
        """Multiply a (member, bag) tensor by the bags' weights."""
        return by_bag if self.bag_weight is None else by_bag * self.bag_weight


class BagBatches:
    """The training split on its device, reshuffled each time it is iterated."""

    def __init__(self, data: Dataset, bags_per_batch: int, seed: int, device: str) -> None:
        split = data["train"]
        bag, bag_label = split.bags()
        self._rows_by_bag = np.argsort(bag, kind="stable")
        self._bag_size = np.bincount(bag, minlength=len(bag_label))
        self._features = SparseFeatures(split, data.categories, device)
        like = torch.tensor(split.x[:0], device=device)
        self._label = torch.tensor(split.y, device=device)
        self._groups = [
            torch.tensor(_one_hot(data, grouping)).to(like)
            for grouping in data.vocabulary.finest_groupings
        ]
        self._weights: tuple[Tensor, Tensor] | None = None
        if split.weight is not None:
            by_bag = np.bincount(bag, split.weight) / self._bag_size
            weight, bag_weight = (
                torch.tensor(each / each.mean()).to(like) for each in (split.weight, by_bag)
            )
            self._weights = weight, bag_weight
            self._groups = [each * weight.unsqueeze(1) for each in self._groups]
        self._bag_label = torch.tensor(bag_label).to(like)
        self._bags_per_batch = bags_per_batch
        self.rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return -(-len(self._bag_label) // self._bags_per_batch)

    def __iter__(self) -> Iterator[BagBatch]:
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
        for inputs, label, own_bag, bag_label, weights, *groups in zip(
            self._features.in_batches(row_order, sizes),
            self._label[rows].split(sizes),
            bag.split(sizes),
            self._bag_label[bags].split(self._bags_per_batch),
            self._weights_by_batch(rows, sizes, bags),
            *(one_hot.index_select(0, rows).split(sizes) for one_hot in self._groups),
            strict=True,
        ):
            yield BagBatch(inputs, label, groups, own_bag, bag_label, *weights)

    def _weights_by_batch(
        self, rows: Tensor, sizes: list[int], bags: Tensor
    ) -> Iterable[tuple[Tensor, ...]]:
        if self._weights is None:
            return [()] * len(sizes)
        by_row, by_bag = self._weights
        return zip(by_row[rows].split(sizes), by_bag[bags].split(self._bags_per_batch), strict=True)


def _one_hot(data: Dataset, grouping: str) -> Array:
    """Train's rows by the groups of a grouping that count in gaps."""
    codes = data.vocabulary.codes_in(grouping, data["train"].group)
    return np.asarray(codes[:, None] == np.flatnonzero(data.vocabulary.compared(grouping)))
