"""The Python interface. The commands are a thin layer over it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairtune.analysis.pareto import Pareto, find_pareto
from fairtune.analysis.question import Options
from fairtune.driver.options import Launch, sweep_command
from fairtune.spec.load import load_sweep
from fairtune.store.folder import SweepFolder, find_sweep
from fairtune.store.rows import as_table
from fairtune.store.snapshot import Snapshot
from fairtune.tracking import check_uri

if TYPE_CHECKING:
    import pandas as pd

    from fairtune.export.card import Facts


class Results:
    """A sweep's stored results. Every access reads them anew, so it follows a running sweep."""

    def __init__(self, folder: SweepFolder) -> None:
        self._folder = folder

    def __repr__(self) -> str:
        return f"Results({str(self.path)!r})"

    @property
    def name(self) -> str:
        return self._folder.name

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def runs(self) -> "pd.DataFrame":
        """One row for each (study, trial, seed)."""
        frame: pd.DataFrame = as_table("runs", self._folder.runs()).to_pandas()
        return frame

    @property
    def curves(self) -> "pd.DataFrame":
        """Train and val figures by `run_id` and `epoch`."""
        run_ids = {row["run_id"] for row in self._folder.runs()}
        frame: pd.DataFrame = self._folder.details("curves", run_ids).to_pandas()
        return frame

    def pareto(
        self,
        metric: str = "rd",
        *,
        against: str | None = None,
        max: float | None = None,
        limits: str | Sequence[str] = (),
        confidence: float | None = None,
        studies: str | Sequence[str] = (),
        where: Mapping[str, Any] | None = None,
    ) -> Pareto:
        """The fronts on val, and with a limit the choice: `pareto("rd", max=0.05).choice`.

        With `confidence=0.95` the choice is one run, and `.certificate` says what holds for it.
        """
        return find_pareto(
            self._folder,
            metric,
            against=against,
            maximum=max,
            limits=_listed(limits),
            confidence=confidence,
            studies=_listed(studies),
            where=where or {},
        )

    def export(
        self, to: str | Path, *, run: str | None = None, retrain: bool = False, **options: Any
    ) -> "Facts":
        """Write `run`, or the choice under `pareto`'s options: `export("model", max=0.05)`."""
        from fairtune.export.exporting import export

        return export(self._folder, Path(to).expanduser(), run, self.pareto, options, retrain)

    def report(
        self,
        metric: str | None = None,
        *,
        against: str | None = None,
        max: float | None = None,
        limits: str | Sequence[str] = (),
        confidence: float | None = None,
        studies: str | Sequence[str] = (),
        where: Mapping[str, Any] | None = None,
        to: str | Path | None = None,
        tracking_uri: str | None = None,
    ) -> Path:
        """Write the HTML report, log it to MLflow, and return its path.

        It chooses as `pareto` does. With no arguments it shows the last certified choice, if any.
        """
        check_uri(tracking_uri)
        options = Options(
            metric or "",
            against,
            max,
            tuple(_listed(limits)),
            confidence,
            tuple(_listed(studies)),
            where or {},
        )
        from fairtune.analysis.findings import findings_of

        findings = findings_of(Snapshot(self._folder), options)
        from fairtune.driver.reporting import publish_report

        return publish_report(findings, Path(to).expanduser() if to else None, tracking_uri)


def sweep(
    source: str | Path,
    *,
    name: str | None = None,
    set: Mapping[str, Any] | None = None,
    studies: str | Sequence[str] = (),
    trials: int | None = None,
    seeds: int | None = None,
    time_budget: str | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    retry_failed: bool = False,
    results: str | Path | None = None,
    data_dir: str | Path | None = None,
    storage: str | Path | None = None,
    wait_for_nodes: bool = False,
) -> Results:
    """Run, resume or extend a sweep: `sweep("fmil-adult", trials=32, set={"params.epochs": 10})`.

    The arguments are the options of `fairtune sweep`. Bad input raises `InputError`.
    """
    spec = load_sweep(
        source,
        name=name,
        assignments=set,
        studies=_listed(studies),
        trials=trials,
        seeds=seeds,
        data_dir=data_dir,
    )
    command = sweep_command(source, name, set or {}, _listed(studies), trials, seeds)
    launch = Launch.checked(
        results_path(results),
        address,
        tracking_uri,
        time_budget,
        retry_failed,
        command,
        storage,
        wait_for_nodes,
    )
    from fairtune.driver.launch import run_sweep

    return Results(run_sweep(spec, launch))


def load(name: str | None = None, *, results: str | Path | None = None) -> Results:
    """Reopen a sweep's results; without a name, the most recently updated."""
    return Results(find_sweep(results_path(results), name))


def results_path(given: str | Path | None) -> Path:
    return Path(given or os.environ.get("FAIRTUNE_RESULTS") or "results").expanduser()


def _listed(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given
