"""MLflow's UI: its server, and saved views with the columns and charts that compare runs."""

import base64
import colorsys
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from sqlite3 import Connection
from typing import Any
from urllib.parse import urlencode

from fairtune.core.errors import InputError
from fairtune.data.dataset import SHOWN
from fairtune.spec.model import StudySpec
from fairtune.store.folder import SweepFolder, sweep_folders
from fairtune.tracking.connection import accepted_name, artifacts_path, local_uri
from fairtune.tracking.experiment_ids import link_of
from fairtune.tracking.fronts import is_ablation
from fairtune.tracking.local_store import opened

LOOPBACK, USUAL_PORT = "127.0.0.1", 5000
FRONT_TAG = "fairtune.front"
WARNINGS_TAG = "fairtune.warnings"
REPORT_TAG = "fairtune.report"
OVERVIEW_TAG = "fairtune.overview"
REFERENCE_TAG = "fairtune.reference"
CHOSEN_TAG = "fairtune.chosen"
CERTIFIED_TAG = "fairtune.certified"
CERTIFICATE_TAG = "fairtune.certificate"
MODEL_TAG = "fairtune.model_id"
"""The run's certified model or else its chosen one, which may have a decision rule."""
_OVERVIEW, _FRONT = ("fairtune-overview", OVERVIEW_TAG), ("fairtune-front", FRONT_TAG)
_WORKFLOW = "workflowType=machine_learning"
_VIEW_TAG = "mlflow.sharedViewState."
_MOST_SETTINGS = 12
_MOST_SETTINGS_PLOTTED = 5


def server_command(results: Path, host: str, port: int) -> list[str]:
    """Python's arguments for MLflow's UI on these results."""
    return [
        *("-m", "mlflow", "server", "--backend-store-uri", local_uri(results)),
        *("--artifacts-destination", str(artifacts_path(results))),
        *("--host", host, "--port", str(port), "--workers", "1"),
        *("--uvicorn-opts", "--log-level warning"),
    ]


def has_saved_views() -> bool:
    """Whether this MLflow's UI is known to read the views of `view_tags`."""
    return tuple(map(int, version("mlflow").split(".")[:2])) >= (3, 18)


def run_page(experiment: str, run: str) -> str:
    """A run's page in the UI."""
    return f"/#/experiments/{experiment}/runs/{run}?{_WORKFLOW}"


def runs_pages(results: Path) -> dict[str, str]:
    """Each sweep's table of runs in the UI, which by itself opens on language-model traces."""
    query = "SELECT key FROM experiment_tags WHERE experiment_id = ?"
    pages = {}
    with opened(results) as database:
        for folder, experiment in _experiments(database, results):
            saved = {key.removeprefix(_VIEW_TAG) for [key] in database.execute(query, [experiment])}
            # What an earlier release wrote has no overview until it is synced.
            name, tag = _OVERVIEW if _OVERVIEW[0] in saved else _FRONT
            is_saved = name in saved and has_saved_views()
            view = {"viewStateShareKey": name} if is_saved else _only(tag)
            pages[folder.name] = f"/#/experiments/{experiment}/runs?{_WORKFLOW}&{urlencode(view)}"
    return pages


def chosen_pages(results: Path) -> dict[str, str]:
    """The page of each sweep's latest choice, if it has one."""
    query = """
        SELECT run_uuid FROM runs JOIN tags AS mark USING (run_uuid) JOIN tags USING (run_uuid)
        WHERE experiment_id = ? AND lifecycle_stage = 'active' AND mark.key = ?
        AND tags.key = 'fairtune.sweep_id' AND tags.value = ?
    """
    with opened(results) as database:
        return {
            folder.name: run_page(experiment, run)
            for folder, experiment in _experiments(database, results)
            for sweep_id in _id_of(folder)
            for [run] in database.execute(query, [experiment, CHOSEN_TAG, sweep_id])
        }


def _id_of(folder: SweepFolder) -> Iterator[str]:
    # A damaged sweep, or one of a newer format, mustn't keep the others from being served.
    with suppress(InputError):
        yield folder.manifest().id


def _experiments(database: Connection, results: Path) -> Iterator[tuple[SweepFolder, str]]:
    """The sweeps with their experiments, read directly, since importing MLflow takes seconds."""
    query = """
        SELECT experiment_id FROM experiments WHERE lifecycle_stage = 'active'
        AND (experiment_id = :id AND creation_time = :created OR name = :name) ORDER BY name = :name
    """
    for folder in sweep_folders(results):
        home = link_of(folder, None)
        number, created = home.id or (None, None)
        wanted = {"id": number, "created": created, "name": home.name}
        if found := database.execute(query, wanted).fetchone():
            yield folder, str(found[0])


def view_tags(studies: Sequence[StudySpec]) -> dict[str, str]:
    """The experiment's tags under which the UI keeps what "Save as new view" saves."""
    objectives = {
        accepted_name(name): way
        for study in studies
        for name, way in study.searched.objectives.items()
    }
    swept = list(dict.fromkeys(accepted_name(key) for study in studies for key in study.space))[
        :_MOST_SETTINGS
    ]
    lead, *others = objectives
    marks = [CHOSEN_TAG, CERTIFIED_TAG, *([REFERENCE_TAG] * any(s.reference for s in studies))]
    columns = [
        *(f"metrics.`{split}_{name}`" for split in SHOWN for name in objectives),
        *(f"params.`{key}`" for key in swept),
        *(f"tags.`{tag}`" for tag in ("fairtune.study", FRONT_TAG, *marks, REPORT_TAG)),
    ]
    gap = ("METRIC", f"val_{others[0] if others else lead}")
    wants_bars = not others or all(map(is_ablation, studies))
    plots = [
        *({"type": "BAR", "metricKey": f"val_{name}"} for name in objectives if wants_bars),
        *(_scatter(("METRIC", f"val_{name}"), ("METRIC", f"val_{lead}")) for name in others),
        *(_scatter(("PARAM", key), gap) for key in swept[:_MOST_SETTINGS_PLOTTED]),
    ]
    every_run = {"selectedColumns": columns, "runsHiddenMode": "SHOW_ALL", **_charts(plots)}
    best_first = {"orderByKey": f"metrics.`val_{lead}`", "orderByAsc": objectives[lead] == "min"}
    by_study = {
        "aggregateFunction": "average",
        "groupByKeys": [{"mode": "tag", "groupByData": "fairtune.study"}],
    }
    views: dict[str, tuple[str, dict[str, Any]]] = {
        _OVERVIEW[0]: ("Overview", _only(OVERVIEW_TAG) | best_first),
        _FRONT[0]: ("Front", _only(FRONT_TAG) | best_first),
        "fairtune-studies": ("By study", {"groupBy": by_study, "useGroupedValuesInCharts": False}),
        "fairtune-all": ("All runs", best_first),
    }
    return {_VIEW_TAG + key: _saved(name, every_run | own) for key, (name, own) in views.items()}


def colour_tag(studies: Mapping[str, StudySpec], name: str, trial: int) -> dict[str, str]:
    """A colour for each variant of an ablation and each other study. References are grey."""
    earlier = takewhile(lambda study: study.name != name, studies.values())
    number = sum(study.trials if is_ablation(study) else 1 for study in earlier)
    number += trial if is_ablation(studies[name]) else 0
    # Steps of the golden ratio keep the hues apart.
    hue, saturation = (0.59 + 0.382 * number) % 1, 0 if studies[name].reference else 0.8
    rgb = colorsys.hsv_to_rgb(hue, saturation, (0.72, 0.9, 0.5)[number // 5 % 3])
    return {"mlflow.runColor": "#" + "".join(f"{round(255 * part):02x}" for part in rgb)}


def _only(tag: str) -> dict[str, str]:
    return {"searchFilter": f"tags.`{tag}` = 'true'"}


def _scatter(x: tuple[str, str], y: tuple[str, str]) -> dict[str, Any]:
    axes = {"xaxis": {"type": x[0], "key": x[1]}, "yaxis": {"type": y[0], "key": y[1]}}
    return {"type": "SCATTER", **axes}


def _charts(plots: Iterable[dict[str, Any]]) -> dict[str, Any]:
    section = {"uuid": "fairtune", "name": "Trade-offs", "display": True, "isReordered": True}
    common = {"metricSectionId": section["uuid"], "runsCountToCompare": 1000}
    charts = [{"uuid": f"fairtune-{number}", **common, **plot} for number, plot in enumerate(plots)]
    return {
        "compareRunCharts": charts,
        "compareRunSections": [section],
        "isAccordionReordered": True,
    }


def _saved(name: str, state: dict[str, Any]) -> str:
    packed = base64.b64encode(zlib.compress(json.dumps(state).encode())).decode()
    return json.dumps({"name": name, "createdAt": 0, "state": f"deflate;{packed}"})
