"""How an exported model of two classes turns its scores into predictions."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fairtune.core.counts import Array
from fairtune.data.dataset import TableRows
from fairtune.data.table.column import NO, YES, Column, listed, with_synonyms
from fairtune.data.table.missing import with_missing
from fairtune.data.table.names import column_key
from fairtune.data.table.ranges import DecimalMarks, Selection
from fairtune.data.table.reader import Table
from fairtune.data.table.written import Written
from fairtune.model.model_file import ModelFile
from fairtune.rules.group_model import GroupGuesser
from fairtune.rules.rule import Rule

RULE_KEY = "rule"
"""In a model file's metadata: the rule, with its group model or the columns of its groups."""


def rule_of(about: Mapping[str, Any]) -> Rule | None:
    """The rule in a model file's metadata, if it has one."""
    return Rule.from_json(about[RULE_KEY]["rule"]) if RULE_KEY in about else None


class Decision:
    """The model's threshold, or the decision rule that was exported with it."""

    def __init__(self, file: ModelFile, threshold: float, written: Written) -> None:
        stored = file.about.get(RULE_KEY, {})
        self._threshold, self._written = threshold, written
        self.rule = rule_of(file.about)
        self._columns: Mapping[str, Mapping[str, Any]] = stored.get("columns", {})
        trees = stored.get("group_model")
        self._guess = GroupGuesser(trees, trees, file.about["preprocessing"]) if trees else None
        self.inputs: list[str] = [each["column"] for each in self._columns.values()]
        """The protected columns that the rule reads, beside the model's own input."""

    def margins(
        self, score: Array, rows: TableRows, table: Table, decimal: str | None = None
    ) -> Array:
        """By how much each row clears its threshold. From 0 up, it gets the second class."""
        if self.rule is None:
            return score - self._threshold
        if self._guess:
            return self.rule.margins(score, self._guess(rows))
        written, groups = self._written, {}
        usual = written.decimal if table.separator == written.separator else None
        marks = DecimalMarks(table.separator, decimal, usual)
        table = with_missing(table, written.missing)
        for attribute, each in self._columns.items():
            column, ranges = (
                table[each["column"]],
                written.ranges.get(column_key(each["column"]), ()),
            )
            selection = Selection(column, chain(*each["groups"].values()), marks, ranges)
            groups[attribute] = _members(column, each["groups"], selection)
        return self.rule.margins(score, groups)


def _members(column: Column, groups: Mapping[str, Sequence[str]], selection: Selection) -> Array:
    """By row and group, 1 for the row's own. Raises `InputError` for a row that is in none."""
    keys = list(map(selection.keys, groups.values()))
    if all(each <= YES | NO for each in keys) and len(set(map(with_synonyms, keys))) == len(keys):
        keys = list(map(with_synonyms, keys))
    members = np.stack([column.holds(each) for each in keys], axis=1)
    known = listed(value for values in groups.values() for value in values)
    column.refuse(members.sum(axis=1) == 0, f"is in no group that the rule knows; it takes {known}")
    column.refuse(members.sum(axis=1) > 1, f"is in two of the rule's groups, which are {known}")
    return members.astype(float)
