"""`data.reweighting`: a share of audit as a fifth split."""

import numpy as np
import pytest

from fairtune.core.errors import InputError
from fairtune.data.images.reweighting import with_reweighting
from fairtune.data.images.settings import ImageTableSettings
from fairtune.spec.load import load_sweep
from fairtune.tuning.ray_engine import needs
from tests.helpers import store, write_sweep
from tests.image_trees import PETS, codes_in, pets, write_csv
from tests.tables import facts


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    path, header, rows = pets(tmp_path_factory.mktemp("pets"))
    owned = [[*row, f"owner{number // 2}"] for number, row in enumerate(rows)]
    write_csv(path, [*header, "owner"], owned)
    split = [0.2, 0.2, 0.4, 0.2]
    return PETS | {"path": str(path), "bias": "place", "cluster": "owner", "split": split}


def test_it_divides_audit_by_whole_clusters_and_leaves_the_rest(keys):
    plain, data = (ImageTableSettings(**keys, reweighting=each).load() for each in (0, 0.5))
    audit, moved = data["audit"], data["reweighting"]
    assert sorted([*audit.rows, *moved.rows]) == sorted(plain["audit"].rows)
    assert data.scored_instances_hash() == plain.scored_instances_hash()
    assert data["train"].rows.tolist() == plain["train"].rows.tolist()
    for part in (audit, moved):
        assert np.bincount(part.cluster).tolist() == [2] * 12
        assert np.array_equal(codes_in(part.x)[:, :2].T, [part.y, part.group["place"]])
    assert facts(data, "reweighting-split") == {"images": 24, "total": 48}


def test_it_takes_evenly_from_biased_mnists_cells(biased_mnist):
    data = with_reweighting(biased_mnist, 0.3)
    whole, audit, moved = biased_mnist["audit"], data["audit"], data["reweighting"]
    before, taken = (data.vocabulary.cell_counts(each.y, each.group) for each in (whole, moved))
    assert abs(taken - 0.3 * before).max() <= 1
    assert sorted(map(bytes, [*audit.x, *moved.x])) == sorted(map(bytes, whole.x))
    assert all(data[name] is biased_mnist[name] for name in ("train", "val", "test"))


def test_other_nodes_get_its_pixels_or_its_files(keys, monkeypatch):
    data = ImageTableSettings(**keys, reweighting=0.5).load()
    images = data["reweighting"].x
    assert np.array_equal(needs.as_sent(data)["reweighting"].x, np.asarray(images))
    monkeypatch.setattr(needs, "_MOST_IMAGE_BYTES_SENT", 0)
    assert images in needs.needs_of([(None, data)], None).images


@pytest.mark.parametrize(("share", "expected"), [(0.01, "holds none"), (0.999, "leaves none")])
def test_both_parts_need_every_class(keys, share, expected):
    with pytest.raises(InputError, match=f"{expected} of the class"):
        ImageTableSettings(**keys, reweighting=share).load()


def test_a_cell_that_it_misses_gets_a_warning(biased_mnist):
    warning = with_reweighting(biased_mnist, 0.015).findings[-1]
    assert (warning.code, warning.severity) == ("reweighting-lacks-cells", "warns")
    assert warning.facts == {"cells": 25}


def test_studies_of_the_same_data_must_agree_on_it_stored_ones_too(keys, tmp_path, cli):
    studies = {"plain": {}, "refit": {"data": {"reweighting": 0.5}}}
    path = write_sweep(tmp_path, trainer="images", data=keys, studies=studies)
    expected = "data.reweighting is 0 in study plain and 0.5 in study refit"
    both = cli("sweep", path, "--dry-run")
    assert (both.status, expected in both.err) == (2, True), both.err
    assert cli("sweep", path, "--study", "refit", "--dry-run").status == 0
    store(tmp_path / "results", load_sweep(path, studies=["plain"]), [])
    later = cli("sweep", path, "--study", "refit", "--dry-run")
    assert (later.status, expected in later.err, "--name" in later.err) == (2, True, True)
