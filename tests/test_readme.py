"""The README's commands for a user's own table, as they are written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from tests.helpers import without_ray

README = Path(__file__).parents[1] / "README.md"


def test_a_table_becomes_a_certified_model_that_passes_its_audit(cli):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"sex": rng.choice(["f", "m"], 12_000), "debt": rng.random(12_000)})
    people["income"] = (rng.normal(30, 8, len(people)) + 2 * (people["sex"] == "m")).round(1)
    chance = 1 / (1 + np.exp(8 - 0.35 * people["income"] + 3 * people["debt"]))
    people["repaid"] = np.where(rng.random(len(people)) < chance, "yes", "no")
    people[:6000].to_csv("people.csv", index=False)
    people[6000:].to_csv("this-month.csv", index=False)
    people[6000:].assign(p=chance).to_csv("decisions.csv", index=False)
    people[6000:].drop(columns=["repaid", "sex"]).to_csv("applicants.csv", index=False)

    parts = README.read_text().split("\n## ")
    own = [each for each in parts if each.startswith(("From a table", "A model that you"))]
    commands = re.findall("^fairtune (.*)", "\n".join(own), re.MULTILINE)
    assert len(commands) == 6
    for command in commands:
        with without_ray():
            shown = cli(*shlex.split(command, comments=True))
        assert shown.status == 0, shown.err
    assert len(pd.read_csv("predictions.csv")) == 6000
    assert "95% confidence" in Path("model/MODEL_CARD.md").read_text()
