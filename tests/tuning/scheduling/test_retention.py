"""`keep_models: front` frees the disk while the sweep runs."""

from fairtune.core.tensors import Tensors
from fairtune.selection.candidates import trials_of
from fairtune.spec.load import load_sweep
from fairtune.store.folder import SweepFolder
from fairtune.store.writer import open_writer
from fairtune.tuning.scheduling.retention import Retention
from tests.helpers import made_up_row, write_sweep


def test_weights_go_once_neither_their_trial_nor_their_run_is_on_a_front(tmp_path):
    studies = {"pruned": {"keep_models": "front"}, "whole": {}}
    sweep = load_sweep(write_sweep(tmp_path, seeds=[0, 1], studies=studies))
    folder = SweepFolder(tmp_path / "results")

    def finish(study, trial, accuracies, names):
        val = [{"accuracy": accuracy, "rd": 0.1} for accuracy in accuracies]
        runs = [
            made_up_row(sweep.studies[study], trial, seed, val=val[seed], run_id=names[seed])
            for seed in (0, 1)
        ]
        for name in names:
            Tensors({}, {}).write(writer.folder.model_path(name))
        retention.advance(runs, trials_of(runs, sweep.studies))
        return "".join(sorted(path.stem for path in folder.models_path.iterdir()))

    with open_writer(folder) as writer:
        writer.declare(sweep)
        retention = Retention(writer, [])
        assert finish("pruned", 0, [0.5, 0.9], "ab") == "ab"
        # b is still the best single run.
        assert finish("pruned", 1, [0.8, 0.8], "cd") == "bcd"
        assert finish("pruned", 2, [0.1, 0.1], "ef") == "bcd"
        assert finish("whole", 0, [0.8, 0.8], "cd") == "bcd"
        assert finish("pruned", 3, [0.95, 0.91], "gh") == "cdgh"
