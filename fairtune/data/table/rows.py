"""The rows and cells that a table's settings mean: from its files, without what they leave out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import InputError, SettingError
from fairtune.core.spelling import spelled
from fairtune.data.settings import file_hash
from fairtune.data.table.bags import NamedBags
from fairtune.data.table.header import GivenNames
from fairtune.data.table.missing import EVERY_COLUMN, unused_words, with_missing
from fairtune.data.table.names import column_key
from fairtune.data.table.ranges import DecimalMarks, Selection
from fairtune.data.table.reader import Table, read_table
from fairtune.data.table.settings import TableSettings
from fairtune.data.table.several_files import stacked
from fairtune.findings.data import ignored_rows, unused_ignored_labels


def read_rows(settings: TableSettings) -> Table:
    """Read all of the settings' files as one table, and apply `missing` and `ignore`."""
    _refuse_copies(settings)
    words, roles = settings.missing_words(), settings.roles()
    lists = [
        *(
            (key, name)
            for key in ("drop", "keep", "categorical")
            for name in getattr(settings, key)
        ),
        *(("missing", name) for name in words if name != EVERY_COLUMN),
    ]
    dropped = set(map(column_key, settings.drop)) - {column_key(name) for _, name in roles}
    first, *others = settings.files()
    table = stacked(
        [
            _read(first, [*roles, *lists], lambda key: key not in dropped, settings),
            *(_read(path, roles, lambda key: key not in dropped, settings) for path in others),
        ]
    )
    table = replace(table, findings=(*table.findings, *unused_words(table, words)))
    labels = [name for name in (settings.label, settings.bag_label) if name]
    return without_ignored(with_missing(table, words), labels, settings)


def without_ignored(table: Table, labels: Sequence[str], settings: TableSettings) -> Table:
    """The table less the rows that have a label of `ignore` in these columns, with a finding."""
    if not settings.ignore:
        return table
    marks = DecimalMarks(table.separator, settings.decimal)
    is_ignored, seen = np.zeros(len(table.rows), bool), set()
    for name in labels:
        column = table[name]
        selection = Selection(
            column, [*settings.ignore, *settings.positive, *settings.negative], marks
        )
        for value in settings.ignore:
            rows = column.holds(selection.keys([value]))
            if settings.bag and name == settings.bag_label:
                rows = _whole_bags(NamedBags(table[settings.bag]).of_row, rows, column.is_missing)
            is_ignored |= rows
            seen |= {value} if rows.any() else set()
    if is_ignored.all():
        raise InputError(f"{table.source}: {spelled('data.ignore')} leaves no row")
    findings = list(table.findings)
    if seen:
        found = [each for each in settings.ignore if each in seen]
        findings.append(ignored_rows(int(is_ignored.sum()), len(is_ignored), found))
    if unseen := [each for each in settings.ignore if each not in seen]:
        findings.append(unused_ignored_labels(unseen))
    return replace(table.where(~is_ignored), findings=tuple(findings))


def _whole_bags(bag: Array, is_picked: Array, is_blank: Array) -> Array:
    """The rows of the bags whose label is picked. One row may give the label for its whole bag."""
    has_no_label = ~np.isin(bag, bag[~is_blank])
    return np.asarray(np.isin(bag, bag[is_picked & (has_no_label | ~is_blank)]))


def _read(
    path: Path,
    needed: Sequence[tuple[str, str]],
    is_read: Callable[[str], bool],
    settings: TableSettings,
) -> Table:
    is_like_the_first = path.suffix.lower() == Path(settings.path).suffix.lower()
    return read_table(
        path,
        [(f"data.{key}", name) for key, name in needed],
        is_read=is_read,
        keeps_unread=True,
        sheet=settings.sheet if is_like_the_first else None,
        encoding=settings.encoding,
        columns=GivenNames(settings.columns),
    )


def _refuse_copies(settings: TableSettings) -> None:
    if len(paths := settings.paths()) == 1:
        return
    split_with: dict[str, str] = {}
    for split, path in paths.items():
        if (other := split_with.setdefault(file_hash(Path(path)), split)) != split:
            raise SettingError(
                f"data.{split}_path",
                f"{path} has the same contents as the file of {other}; "
                "each split needs rows of its own",
            )
