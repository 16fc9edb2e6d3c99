"""Training the group models that decision rules will need, while the tables are loaded."""

from collections.abc import Iterable

from fairtune.selection.stored_data import is_on_a_table
from fairtune.spec.model import DATA_PREFIX, StudySpec
from fairtune.spec.runs import RunSpec, split_settings
from fairtune.store.folder import SweepFolder
from fairtune.store.group_models import StoredGroupModel, group_model_path
from fairtune.tuning.datasets import Datasets


def train_group_models(
    folder: SweepFolder, studies: Iterable[StudySpec], datasets: Datasets
) -> None:
    """Store those of the studies with `adjust`. Where data is swept, a question trains its own."""
    for study in studies:
        sweeps_data = any(key.startswith(DATA_PREFIX) for key in study.space)
        if not study.adjust or not is_on_a_table(study) or sweeps_data:
            continue
        path = group_model_path(folder, study.data_contents, split_settings(study.settings)[1])
        point = {key: dimension.typical() for key, dimension in study.space.items()}
        data = datasets.of(RunSpec.of(study, point, study.seeds[0]))
        if len(data.vocabulary.classes) == 2 and not path.exists():
            StoredGroupModel.train(data).file.write(path)
