"""The decision rules that were shown to a user, so that a `model_id` can be looked up later."""

import hashlib
from collections.abc import Mapping
from typing import Any

from fairtune.core.errors import InputError, quoted
from fairtune.core.files import FORMAT_VERSION, read_model, visible_files, write_durably
from fairtune.rules.rule import Rule, model_id
from fairtune.spec.model import Frozen
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import Row

RULE = "rule"
"""The key under which a row in memory holds the rule that its predictions follow."""


class _Rules(Frozen):
    format: int = FORMAT_VERSION
    by_model_id: dict[str, dict[str, Any]]


def model_id_of(row: Row) -> str:
    """The id of a row's run, with its rule if it has one."""
    return model_id(row["run_id"], row.get(RULE))


def log_rules(folder: SweepFolder, rules: Mapping[str, Rule]) -> None:
    """Record one question's rules by their model ids, unless they are there already."""
    name = hashlib.sha256(" ".join(rules).encode()).hexdigest()[:16]
    if not (path := folder.path / "rules" / f"{name}.json").exists():
        logged = _Rules(by_model_id={key: rule.to_json() for key, rule in rules.items()})
        write_durably(path, logged.model_dump_json().encode())


def logged_rule(folder: SweepFolder, wanted: str) -> Rule:
    """The rule of a model id. Raises `InputError` if there is none, or if it has changed."""
    for path in visible_files(folder.path / "rules", ".json"):
        if stored := read_model(path, _Rules).by_model_id.get(wanted):
            if not wanted.endswith((rule := Rule.from_json(stored)).id):
                raise InputError(f"{path}: the file is damaged; delete it, and ask again")
            return rule
    raise InputError(
        f"--run: {folder.name} has no model {quoted(wanted)}; give a whole model_id, as "
        "`fairtune pareto` prints it"
    )
