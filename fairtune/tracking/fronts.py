"""Which rows are on their study's front, kept current as rows arrive."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping

from fairtune.selection.fronts import own_front
from fairtune.selection.trials import Trial, by_study
from fairtune.spec.model import StudySpec
from fairtune.store.rows import Row, RowKey, key_of
from fairtune.tracking.overview import Seeds, is_ablation, overview_of

_COLUMNS = (*RowKey._fields, "status", "scored_instances", "scored_bags")


class GrowingFronts:
    """Each study's val front, updated as rows arrive."""

    def __init__(self, studies: Mapping[str, StudySpec]) -> None:
        self._studies = studies
        self._objectives = {name: study.searched.objectives for name, study in studies.items()}
        self._seeds: dict[tuple[str, int], dict[int, Row]] = defaultdict(dict)
        self._fronts: dict[str, list[Trial]] = defaultdict(list)

    def add(self, rows: Iterable[Row]) -> None:
        """Take in new rows. A complete trial never changes, so one that is beaten stays so."""
        changed = set()
        for row in rows:
            self._seeds[row["study"], row["trial"]][row["seed"]] = self._for_ranking(row)
            changed.add((row["study"], row["trial"]))
        new = [Trial(self._studies[key[0]], list(self._seeds[key].values())) for key in changed]
        for name, trials in by_study(new).items():
            kept = [trial for trial in self._fronts[name] if (name, trial.number) not in changed]
            self._fronts[name] = own_front([*kept, *trials], self._objectives[name])

    def _for_ranking(self, row: Row) -> Row:
        """The few columns that ranking takes, since every row is kept."""
        objectives = [f"val_{name}" for name in self._objectives[row["study"]]]
        return {sys.intern(column): row.get(column) for column in (*_COLUMNS, *objectives)}

    @property
    def members(self) -> set[RowKey]:
        """The keys of the rows that are on a front."""
        return {
            key_of(row) for front in self._fronts.values() for trial in front for row in trial.rows
        }

    @property
    def overview(self) -> set[RowKey]:
        """The keys of the rows that the UI opens on: ablations whole, and other studies' fronts."""
        return overview_of(map(self._worth_showing, self._studies.values()))

    def _worth_showing(self, study: StudySpec) -> list[Seeds]:
        if is_ablation(study):
            trials = (self._seeds.get((study.name, number), {}) for number in range(study.trials))
            return [list(map(key_of, rows.values())) for rows in trials if rows]
        return [list(map(key_of, trial.rows)) for trial in self._fronts[study.name]]
