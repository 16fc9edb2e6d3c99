"""A table in which it is known what each column does."""

import numpy as np
import pandas as pd

from tests.helpers import sweep_in_this_process, write_sweep

ODD_HEADER = "=Owns <b>Home</b>"
FEATURES = ["Monthly Income", "Job", "Height", ODD_HEADER, "Noise", "Branch"]


def applicants(rows=3000):
    """Income, job and home decide `Repaid`. Job and height reveal `Sex`; nothing reveals `Race`."""
    rng = np.random.default_rng(0)
    is_female = rng.random(rows) < 0.5
    is_nurse = rng.random(rows) < np.where(is_female, 0.9, 0.1)
    income, owns = rng.normal(size=rows), rng.random(rows) < 0.5
    is_unknown = rng.random(rows) < 0.1
    log_odds = np.where(is_unknown, -6, 3 * income) + 3 * (is_nurse - 0.5) + 2 * (owns - 0.5)
    return pd.DataFrame(
        {
            "Monthly Income": np.where(is_unknown, np.nan, 3000 + 500 * income).round(2),
            "Job": np.where(is_nurse, "nurse", rng.choice(["cook", "driver"], rows)),
            "Height": rng.normal(178 - 14 * is_female, 7).round(1),
            ODD_HEADER: np.where(owns, "yes", "no"),
            "Noise": rng.normal(size=rows).round(3),
            "Branch": rng.choice(["north", "south"], rows, p=[0.97, 0.03]),
            "Sex": np.where(is_female, "female", "male"),
            "Race": rng.choice(["a", "b", "c"], rows),
            "Repaid": log_odds + rng.logistic(size=rows) > 0,
        }
    )


def sweep_of(folder, table, data=None, **keys):
    table.to_csv(folder / "applicants.csv", index=False)
    roles = {
        "name": "table",
        "path": "applicants.csv",
        "label": "Repaid",
        "sensitive": ["Sex", "Race"],
    }
    path = write_sweep(folder, data=roles | (data or {}), adjust=False, **keys)
    return sweep_in_this_process(path, mlflow=False, results=folder / "results")
