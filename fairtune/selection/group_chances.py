"""The chances of groups that a stored run's rules go by. The group model is trained if need be."""

from contextlib import suppress

from fairtune.core.errors import InputError
from fairtune.core.scores import Scores
from fairtune.rules.rule import Rule, true_groups
from fairtune.selection.stored_data import data_settings, is_on_a_table, table_of
from fairtune.store.group_models import StoredGroupModel, group_model_path
from fairtune.store.mending import remedy_for_moved_file
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot


def group_model_of(stored: Snapshot, row: Row) -> StoredGroupModel | None:
    """The group model of a run's table. None if the run has no table, or rows or groups of its own.

    Raises `InputError` if the model must be trained, and the table isn't at hand.
    """
    study = stored.manifest.studies[row["study"]]
    if not is_on_a_table(study):
        return None
    path = group_model_path(stored.folder, study.data_contents, data_settings(study, row))
    if path not in stored.group_models and path.exists():
        stored.group_models[path] = StoredGroupModel.read(path)
    if path not in stored.group_models:
        try:
            data = table_of(study, row)
        except InputError as error:
            raise InputError(
                f"decision rules need the sweep's table once, to learn to guess groups: {error}. "
                f"With --by-group or --no-adjust they don't. {remedy_for_moved_file(stored.folder)}"
            ) from None
        stored.group_models[path] = StoredGroupModel.train(data)
        # In a read-only copy of the results, it is trained anew each time.
        with suppress(OSError):
            stored.group_models[path].file.write(path)
    found = stored.group_models[path]
    return found if found.scored_instances == row["scored_instances"] else None


def under_rule(stored: Snapshot, row: Row, rule: Rule, split: str, scores: Scores) -> Scores:
    """A run's scores on a split, with the rule's predictions in place of its own."""
    if rule.group_model is None:
        return rule.applied_to(scores, true_groups(scores.truth) if rule.by_group else {})
    model = group_model_of(stored, row)
    if model is None or model.checksum != rule.group_model:
        raise InputError(
            f"the model that guesses groups isn't the one that the rule of run {row['run_id']} was "
            "fitted with; choose again with `fairtune pareto`"
        )
    return rule.applied_to(scores, model.chances(split))
