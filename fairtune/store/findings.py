"""`findings.json`: what loading and checking a sweep's data found, for every later answer."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from fairtune.core.files import FORMAT_VERSION, read_model, write_durably
from fairtune.findings import Finding
from fairtune.spec.model import Frozen
from fairtune.store.folder import SweepFolder


class DataVariant(Frozen):
    """One study's data, at one value of each data setting that the study sweeps."""

    study: str
    scored_instances: str
    """The hash of the held-out rows, as its runs store it."""
    settings: dict[str, Any]
    """The swept data settings, by dotted key."""


class _Entry(DataVariant):
    findings: list[dict[str, Any]]


class StoredFindings(Frozen):
    """The findings about a sweep's data, by study and by variant of the data."""

    format: int = FORMAT_VERSION
    variants: tuple[_Entry, ...] = ()

    def of(
        self, study_name: str, scored_instances: str, settings: Mapping[str, Any]
    ) -> list[Finding]:
        """The findings that apply to a run of this study. `settings` are its own, by dotted key."""
        entries = self._entries_of(study_name, settings)
        # A user's function may score the same table by groups of its own, which changes the hash.
        exact = [entry for entry in entries if entry.scored_instances == scored_instances]
        return _findings_in(exact or entries)

    def extended(self, variant: DataVariant, findings: Iterable[Finding]) -> Self:
        """These findings, and those of a variant's that aren't among them yet."""
        entries = self._entries_of(variant.study, variant.settings)
        held = _findings_in(e for e in entries if e.scored_instances == variant.scored_instances)
        # Not by subject, since a file may have moved since it was first read.
        known = [(each.code, each.facts) for each in held]
        new = [each for each in dict.fromkeys(findings) if (each.code, each.facts) not in known]
        if not new:
            return self
        entry = _Entry(**dict(variant), findings=[each.to_json() for each in new])
        return self.model_copy(update={"variants": (*self.variants, entry)})

    def _entries_of(self, study: str, settings: Mapping[str, Any]) -> list[_Entry]:
        return [
            entry
            for entry in self.variants
            if entry.study == study
            and all(settings.get(key) == value for key, value in entry.settings.items())
        ]


def _findings_in(entries: Iterable[_Entry]) -> list[Finding]:
    stored = (each for entry in entries for each in entry.findings)
    return list(dict.fromkeys(map(Finding.from_json, stored)))


def read_findings(folder: SweepFolder) -> StoredFindings:
    """What was found about the sweep's data. It is empty if nothing is stored."""
    path = _path(folder)
    return read_model(path, StoredFindings) if path.exists() else StoredFindings()


def store_findings(
    folder: SweepFolder, found: Iterable[tuple[DataVariant, Iterable[Finding]]]
) -> None:
    """Add findings to those that are stored. It needs the writer's lock."""
    stored = before = read_findings(folder)
    for variant, findings in found:
        stored = stored.extended(variant, findings)
    if stored is not before:
        write_durably(_path(folder), stored.model_dump_json(indent=1).encode())


def _path(folder: SweepFolder) -> Path:
    return folder.path / "findings.json"
