"""Which metric a name means in a stored sweep. A user's file is imported only if it must be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fairtune.core.errors import InputError, match_name
from fairtune.core.plugins.code import Code, names_code, read_code
from fairtune.metrics import BUILT_IN, Catalog
from fairtune.metrics.catalog import is_standard, source_of
from fairtune.metrics.undefined import needs_favourable
from fairtune.metrics.user_files import load_metric
from fairtune.selection.evaluation import own_numbers
from fairtune.store.runs import StoredRun
from fairtune.store.snapshot import Snapshot


class MetricNames:
    """Finds the metrics that a question about these runs names, and gathers them in `catalog`."""

    def __init__(
        self, stored: Snapshot, runs: Sequence[StoredRun], may_import: bool = True
    ) -> None:
        """Unless it `may_import`, the figures of a user's metric are bare numbers."""
        self._stored = stored
        self._runs = runs
        self._may_import = may_import
        self._imported: set[tuple[str, str]] = set()
        self.sources: dict[str, str] = {}
        """By the name of a user's metric, the hash of its file."""
        self._files: dict[str, str] = {}
        """By a metric's name, the reference to its file, where the question gave one."""
        may_be_own = not all(map(is_standard, stored.measured))
        own = frozenset[str]().union(*map(own_numbers, self._runs if may_be_own else []))
        # A user's figures must not be read as those of a later built-in metric of the same name.
        studies = stored.studies.values()
        defined = [each.defines or "" for study in studies for each in study.metrics]
        own |= {
            name
            for name in stored.measured
            if {name, BUILT_IN[name].plain_name} & set(defined) and BUILT_IN.find(name)
        }
        self.catalog: Catalog = replace(BUILT_IN.on(self._attributes()), own_numbers=own)

    def name_of(self, written: str) -> str:
        """The name of the metric or number that `written` stands for. Raises `ValueError`."""
        written, studies = written.strip(), self._stored.studies.values()
        if not self._has_figures(written):
            with suppress(ValueError):
                return match_name("metric", written, self.catalog.own_numbers)
        if written in self.catalog.own_numbers:
            return written
        if metric := self.catalog.find(written):
            return metric.name
        if names_code(written):
            return self._from_file(written)
        faults = self._import_the_sweeps() if self._may_import else []
        if metric := self.catalog.find(written):
            return metric.name
        declared = [name for study in studies for name in study.objectives]
        names = list(dict.fromkeys([*self.catalog.names, *declared, *self._stored.measured]))
        if faults:
            raise ValueError(f"{written} isn't built in, and the sweep's metric {faults[0]}")
        return match_name("metric", written, names)

    def name_outcome(self, favourable: str) -> None:
        """Put the favourable outcome into the words of each metric that depends on it."""
        metrics = (
            replace(each, title=f"{each.title} ({favourable})") if needs_favourable(each) else each
            for each in self.catalog.metrics
        )
        self.catalog = replace(self.catalog, metrics=tuple(metrics))

    def as_written(self, name: str) -> str:
        """How a later command names this metric: by its file, where the question did."""
        return self._files.get(name, name)

    def _attributes(self) -> list[str]:
        one_of_each = {(run.study, run.scored_instances): run for run in self._runs}
        self._stored.read_counts(one_of_each.values())
        counts = map(self._stored.counts, one_of_each.values())
        found = [list(each["val"].vocabulary.attributes) for each in counts]
        # Only data with several attributes has figures for each.
        several = [name for names in found if len(names) > 1 for name in names]
        return list(dict.fromkeys(several)) or next(iter(found), [])

    def _has_figures(self, name: str) -> bool:
        return any(run.val.get(name) is not None for run in self._runs)

    def _from_file(self, reference: str) -> str:
        code = read_code(reference, Path.cwd(), "NAME", "MY_METRIC")
        name = load_metric(code).name
        if source_of(code) not in self._imported:
            check_name_is_free(self._stored, code, self._runs)
        self._add(code)
        self._files[name] = reference
        return name

    def _import_the_sweeps(self) -> list[str]:
        """Import the metrics that the sweep's studies list. Returns why any can't be."""
        faults = []
        for study in self._stored.studies.values():
            for plugin in study.metrics:
                if (plugin.name.rpartition(":")[2], plugin.digest) not in self._imported:
                    try:
                        self._add(plugin.code())
                    except InputError as error:
                        faults.append(str(error))
        return faults

    def _add(self, code: Code) -> None:
        if source_of(code) not in self._imported:
            self.catalog = self.catalog.with_files([code])
            self._imported.add(source_of(code))
            self.sources[load_metric(code).name] = code.digest


def check_name_is_free(stored: Snapshot, code: Code, runs: Sequence[StoredRun]) -> None:
    """Raise `InputError` if these runs hold figures of the metric's name from another source."""
    metric, studies = load_metric(code), stored.studies.values()
    listed = {(each.name, each.digest) for study in studies for each in study.metrics}
    # A built-in name is refused with the catalog's message.
    if (code.name, code.digest) in listed or metric.name in BUILT_IN.names:
        return
    if any(run.val.get(metric.name) is not None for run in runs):
        raise InputError(
            f"{code.name}: the runs of {stored.folder.name} already have figures named "
            f"{metric.name}, from their trainer or from another state of a metric's file; give "
            "this metric another name"
        )
