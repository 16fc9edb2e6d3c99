"""A sweep of trees on made-up loans, where income stands in for sex and decides the label."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import sweep_in_this_process, write_sweep


def loans(rows=8000, base=0.0):
    rng = np.random.default_rng(0)
    male, region = rng.random(rows) < 0.6, rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    income = rng.normal(male * 1.0 + 0.3 * region, 1)
    return pd.DataFrame(
        {
            "income": income.round(3),
            "height": rng.normal(male * 3.0, 1).round(2),
            "postcode": np.where(rng.random(rows) < 0.85, region, rng.choice(3, rows)),
            "Sex": np.where(male, "Male", "Female"),
            "region": np.array(["north", "south", "west"])[region],
            "repaid": np.where(rng.logistic(size=rows) < 2 * income - 2 + base, "Yes", "No"),
        }
    )


def swept(folder, table, data=None, **keys):
    table.to_csv(folder / "loans.csv", index=False)
    roles = {"name": "table", "path": "loans.csv", "label": "repaid", "sensitive": ["Sex"]}
    small = {"trainer": "trees", "space": {}, "params": {"leaves": 4, "rounds": 60}}
    path = write_sweep(folder, "loans", data=roles | (data or {}), **small | keys)
    return sweep_in_this_process(path, mlflow=False, results=folder / "results")


@pytest.fixture(scope="package")
def results(tmp_path_factory):
    data = {"sensitive": ["Sex", "region"]}
    return swept(tmp_path_factory.mktemp("loans"), loans(16000), data, limits=["rd_sex<=0.1"])
