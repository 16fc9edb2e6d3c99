"""Putting a decision rule, and all that it needs, into an exported model's file."""

from pathlib import Path
from typing import Any

from fairtune.core.tensors import Tensors
from fairtune.data.table.groups import attribute_name
from fairtune.data.table.names import column_key
from fairtune.data.table.settings import TableSettings
from fairtune.model.decision import RULE_KEY
from fairtune.rules.rule import Rule
from fairtune.selection.evaluations import counts_of
from fairtune.selection.group_chances import group_model_of
from fairtune.selection.stored_data import data_settings
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot


def add_rule(weights: Path, stored: Snapshot, row: Row, rule: Rule) -> None:
    """Rewrite the copy of a run's model file, so that it predicts by the rule."""
    file, packed = Tensors.read(weights), dict[str, Any](rule=rule.to_json())
    requirements = list(file.about.get("requirements", ()))
    if rule.by_group:
        packed["columns"] = _columns(stored, row, rule)
    elif rule.group_model and (model := group_model_of(stored, row)):
        packed["group_model"] = {attribute: model.model[attribute] for attribute in rule.attributes}
        requirements.append("lightgbm")
    about = {**file.about, RULE_KEY: packed, "requirements": requirements}
    Tensors(file.arrays, about).write(weights)


def _columns(stored: Snapshot, row: Row, rule: Rule) -> dict[str, dict[str, Any]]:
    """For each of the rule's attributes, its column, and the cells that stand for each group."""
    written = data_settings(stored.manifest.studies[row["study"]], row)
    headers, stated = {}, {}
    if written.get("sensitive"):
        settings = TableSettings.model_validate(written)
        headers = {attribute_name(header): header for header in settings.sensitive}
        stated = settings.groups_by_column()
    names, columns = counts_of(stored, row, "val").vocabulary.attributes, {}
    for attribute in rule.attributes:
        header = headers.get(attribute, attribute)
        cells = stated.get(column_key(header), {})
        groups = {name: cells.get(name, [name]) for name in names[attribute]}
        columns[attribute] = {"column": header, "groups": groups}
    return columns
