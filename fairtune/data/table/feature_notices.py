"""Notices of the columns that were left out, or may have been misread."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from fairtune.core.errors import Caution, quoted
from fairtune.data.table.column import COLUMNS_LISTED, listed
from fairtune.data.table.numbers import Numbers

_MOST_CODES = 10
"""Up to so many different numbers may well be codes, like the words beside them."""
_MOST_WORDS = 3


def left_out(reasons: Mapping[str, str]) -> Iterator[str]:
    """One notice for all the columns that share a reason. `reasons` are by header."""
    headers = defaultdict(list)
    for header, why in reasons.items():
        headers[why].append(header)
    for why, own in headers.items():
        if len(own) == 1:
            yield f"left out column {quoted(own[0])}: {why}"
        else:
            yield f"left out columns {listed(own, len(own))}, each because {why}"


def units_dropped(columns: Mapping[str, Numbers]) -> Iterator[str]:
    """A notice of the numbers whose letters were taken for a unit, since 12A may be a code."""
    units = [f"{quoted(header)} ({each.unit})" for header, each in columns.items() if each.unit]
    if units:
        yield (
            f"read as numbers with a unit: {', '.join(units)}; "
            "list any column of codes in data.categorical"
        )


def numbers_outvoted(columns: Mapping[str, Numbers]) -> Iterator[Caution]:
    """A warning of the categories that are many numbers and a word, such as `Waived`."""
    words = {
        header: each.words
        for header, each in columns.items()
        if each.distinct > _MOST_CODES and 0 < len(each.words) <= _MOST_WORDS
    }
    if words:
        found = dict.fromkeys(word for own in words.values() for word in own)
        yield Caution(
            f"each number in {listed(words, COLUMNS_LISTED)} is read as a category of its own, "
            f"since so many cells are {listed(found)}. List such a word in data.missing if it "
            "stands for a missing cell, or the column in data.categorical if that is meant"
        )
