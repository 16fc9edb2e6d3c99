"""Which of a study's settings have an effect at some point of its space."""

from fairtune.spec.model import DATA_PATHS, DATA_PREFIX, DATA_ROOT, StudySpec
from fairtune.spec.probing import telling_runs


def unused_settings(study: StudySpec) -> set[str]:
    """The fixed and swept keys that have no effect at any point. A large space is sampled."""
    # Where files lie is in no run's id, but it chooses them.
    unused = {*study.settings, *study.space} - {*DATA_PATHS, DATA_ROOT}
    for run in telling_runs(study):
        unused &= run.params.unused() | {DATA_PREFIX + key for key in run.data.unused()}
        if not unused:
            break
    return unused
