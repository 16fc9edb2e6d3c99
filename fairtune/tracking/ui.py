"""MLflow's UI: its server, and saved views with the columns and charts that compare runs."""

import base64
import colorsys
import json
import zlib
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fairtune.data.dataset import SHOWN
from fairtune.spec.model import StudySpec
from fairtune.store.folder import sweep_folders
from fairtune.tracking.connection import accepted_name, artifacts_path, local_uri
from fairtune.tracking.homes import home_of
from fairtune.tracking.local_store import opened

FRONT_TAG = "fairtune.front"
REPORT_TAG = "fairtune.report"
_FRONT = f"tags.`{FRONT_TAG}` = 'true'"
_VIEW_TAG = "mlflow.sharedViewState."
_FIRST_VIEW = "fairtune-front"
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


def runs_pages(results: Path) -> dict[str, str]:
    """Each sweep's table of runs in the UI, which by itself opens on language-model traces."""
    query = """
        SELECT experiments.experiment_id, key FROM experiments LEFT JOIN experiment_tags
        ON experiments.experiment_id = experiment_tags.experiment_id AND key = :view
        WHERE lifecycle_stage = 'active'
        AND (experiments.experiment_id = :id AND creation_time = :created OR name = :name)
        ORDER BY name = :name
    """
    pages = {}
    # Read directly, since importing MLflow's client takes seconds.
    with opened(results) as database:
        for folder in sweep_folders(results):
            home = home_of(folder, None)
            number, created = home.id or (None, None)
            wanted = {"view": _VIEW_TAG + _FIRST_VIEW, "id": number, "created": created}
            if found := database.execute(query, wanted | {"name": home.name}).fetchone():
                is_saved = found[1] and has_saved_views()
                view = {"viewStateShareKey": _FIRST_VIEW} if is_saved else {"searchFilter": _FRONT}
                page = f"/#/experiments/{found[0]}/runs?workflowType=machine_learning"
                pages[folder.name] = f"{page}&{urlencode(view)}"
    return pages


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
    columns = [
        *(f"metrics.`{split}_{name}`" for split in SHOWN for name in objectives),
        *(f"params.`{key}`" for key in swept),
        *(f"tags.`{tag}`" for tag in ("fairtune.study", FRONT_TAG, REPORT_TAG)),
    ]
    gap = ("METRIC", f"val_{others[0] if others else lead}")
    plots = [
        *((("METRIC", f"val_{name}"), ("METRIC", f"val_{lead}")) for name in others),
        *((("PARAM", key), gap) for key in swept[:_MOST_SETTINGS_PLOTTED]),
    ]
    every_run = {"selectedColumns": columns, "runsHiddenMode": "SHOW_ALL", **_charts(plots)}
    best_first = {"orderByKey": f"metrics.`val_{lead}`", "orderByAsc": objectives[lead] == "min"}
    by_study = {
        "aggregateFunction": "average",
        "groupByKeys": [{"mode": "tag", "groupByData": "fairtune.study"}],
    }
    views: dict[str, tuple[str, dict[str, Any]]] = {
        _FIRST_VIEW: ("Front", {"searchFilter": _FRONT, **best_first}),
        "fairtune-studies": ("By study", {"groupBy": by_study, "useGroupedValuesInCharts": False}),
        "fairtune-all": ("All runs", best_first),
    }
    return {_VIEW_TAG + key: _saved(name, every_run | own) for key, (name, own) in views.items()}


def colour_tag(study_number: int) -> dict[str, str]:
    """One colour for all of a study's runs. Steps of the golden ratio keep the hues apart."""
    rgb = colorsys.hsv_to_rgb((0.59 + 0.382 * study_number) % 1, 0.8, 0.72)
    return {"mlflow.runColor": "#" + "".join(f"{round(255 * part):02x}" for part in rgb)}


def _charts(plots: Iterable[tuple[tuple[str, str], tuple[str, str]]]) -> dict[str, Any]:
    section = {"uuid": "fairtune", "name": "Trade-offs", "display": True, "isReordered": True}
    charts = [
        {
            "uuid": f"fairtune-{number}",
            "type": "SCATTER",
            "metricSectionId": section["uuid"],
            "xaxis": {"type": x[0], "key": x[1]},
            "yaxis": {"type": y[0], "key": y[1]},
            "runsCountToCompare": 1000,
        }
        for number, (x, y) in enumerate(plots)
    ]
    return {
        "compareRunCharts": charts,
        "compareRunSections": [section],
        "isAccordionReordered": True,
    }


def _saved(name: str, state: dict[str, Any]) -> str:
    packed = base64.b64encode(zlib.compress(json.dumps(state).encode())).decode()
    return json.dumps({"name": name, "createdAt": 0, "state": f"deflate;{packed}"})
