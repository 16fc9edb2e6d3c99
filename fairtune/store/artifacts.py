"""The files of one run: its model, its scores, and the truth that they are judged by."""

from dataclasses import dataclass
from typing import Any, Self

from fairtune.core.errors import InputError
from fairtune.core.tensors import Tensors
from fairtune.data.dataset import Dataset
from fairtune.spec.model import StudySpec, without_bag_keys
from fairtune.spec.runs import RunSpec, join_settings
from fairtune.store.folder import SweepFolder
from fairtune.store.runs import StoredRun
from fairtune.store.scores import index_checksum, scores_file, truth_file
from fairtune.trainers.protocol import Trained


@dataclass(frozen=True, repr=False)
class Artifacts:
    """What `keep_models` keeps or deletes of a run."""

    run_id: str
    model: Tensors | None
    scores: Tensors
    truth: Tensors

    @classmethod
    def of(cls, run: RunSpec, trained: Trained, data: Dataset) -> Self:
        truth = truth_file({split: each.truth for split, each in trained.scores.items()})
        scores = scores_file(trained.scores, {"run_id": run.id, "truth": index_checksum(truth)})
        about = about_model(run, trained, data)
        model = Tensors(trained.weights, about) if trained.weights else None
        return cls(run.id, model, scores, truth)


def gave_model(study: StudySpec, run: StoredRun) -> bool:
    """Whether a run had a model to export, kept or not. A user's function may or may not."""
    return study.exportable or run.model_checksum is not None


def read_model_of(folder: SweepFolder, run: StoredRun) -> Tensors:
    """Read a run's kept model, and check it against its checksum, if it has one."""
    path = folder.model_path(run.run_id)
    model = Tensors.read(path)
    if run.model_checksum not in (None, model.checksum):
        raise InputError(
            f"{path}: the file is damaged, or belongs to another run: its checksum isn't the "
            "recorded one"
        )
    return model


def about_model(run: RunSpec, trained: Trained, data: Dataset) -> dict[str, Any]:
    """The metadata of a run's model file."""
    code, settings = run.trainer.code, join_settings(run.params, run.data)
    return {
        **trained.about,
        **({"code": code.to_json()} if code else {}),
        "trainer": run.trainer.name,
        "settings": without_bag_keys(settings) if run.data.kind == "table" else settings,
        "unused": sorted(run.params.unused()),
        "seed": run.seed,
        "classes": data.vocabulary.classes,
        "preprocessing": data.preprocessing,
    }
