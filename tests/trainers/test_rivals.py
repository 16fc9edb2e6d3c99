"""Every built-in image method in the real loop: training, resuming, sharing and refusing."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from fairtune.core.errors import FairtuneError, InputError
from fairtune.data.dataset import REWEIGHTING
from fairtune.model.images.networks import load_weights
from fairtune.model.images.predictor import ImagePredictor
from fairtune.spec.load import load_sweep
from fairtune.spec.runs import RunSpec
from fairtune.trainers.images.building import blank_network
from fairtune.trainers.images.gradcam import explain
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.images.trainer import train, train_shared
from fairtune.trainers.protocol import Job, Trained
from tests.helpers import first_rows, only_study, with_split
from tests.trainers.image_runs import EveryEpoch, png_of

SHIFTS = """
def inverted(images, files):
    return 255 - images

def flat(images, files):
    return images[:, 0]

def broken(images, files):
    return files[0]
"""
SMALL = {"epochs": 2, "batch_size": 32, "width": 0.25, "bias_steps": 0}
SMALL |= {"mixin_epochs": 1, "disc_epochs": 2, "dfr_epochs": 1}
ASSETS = {"lle_augment": ["shifts.py:inverted"], "disc_concepts": "concepts"}
OLDER = {"vanilla", "badd", "groupdro", "bias_balance", "dfr"}
RIVALS = {name: {"method": name} for name in BaddSettings.methods if name not in OLDER}
RIVALS["dfr on held-out rows"] = {"method": "dfr", "dfr_rows": "held_out"}
RIVALS["biascon with jitter"] = {"method": "biascon", "biascon_jitter": 0.8}
WITHOUT_LABELS = {"lff", "jtt", "debian", "rebias", "rubi", "learned_mixin", "lle", "disc"}


@pytest.fixture(scope="module")
def digits(few_digits):
    data = first_rows(few_digits, train=97, held_out=40)
    return replace(data, splits={**data.splits, REWEIGHTING: few_digits["audit"]})


@pytest.fixture
def settings_of(tmp_path):
    (tmp_path / "shifts.py").write_text(SHIFTS)
    for colour in ("red", "lime", "blue"):
        (folder := tmp_path / "concepts" / colour).mkdir(parents=True)
        Image.new("RGB", (9, 9), colour).save(folder / "plain.png")

    def read(**params):
        sweep = {"trainer": "images", "data": "biased-mnist", "params": SMALL | ASSETS | params}
        (path := tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
        return RunSpec.of(load_sweep(path).studies["sweep"], {}, 0).params

    return read


def assert_same(first, second):
    assert first.curve == second.curve
    assert all(np.array_equal(each, second.weights[name]) for name, each in first.weights.items())


@pytest.mark.parametrize("name", RIVALS)
def test_a_rival_resumes_to_the_same_model_which_predicts_as_it_scored(
    name, settings_of, digits, device
):
    settings = settings_of(**RIVALS[name])
    settings.check_on(digits)
    job = Job(digits, [settings], 0, device, checkpoint=EveryEpoch())
    [whole] = train(job)
    [resumed] = train(replace(job, checkpoint=EveryEpoch(job.checkpoint.saved[-2])))
    assert_same(whole, resumed)

    about = {"classes": digits.vocabulary.classes, "preprocessing": digits.preprocessing}
    predictor = ImagePredictor(whole.weights, about | whole.about)
    found = predictor.probabilities(list(map(png_of, digits["val"].x)))
    assert found.argmax(axis=1).tolist() == whole.scores["val"].predicted.tolist()
    shown = Job(first_rows(digits, 2, 2), [settings], 0)
    assert explain(shown, whole.weights, "test", None).heat.shape == (2, 28, 28)


@pytest.mark.parametrize("name", RIVALS)
def test_a_rival_trains_on_batches_with_no_conflicting_image(name, settings_of, digits, device):
    aligned = with_split(digits, "train", group={"background": digits["train"].y})
    settings = settings_of(**RIVALS[name], epochs=1, batch_size=47, mixed_precision=True)
    [trained] = train(Job(aligned, [settings], 0, device))
    assert isinstance(trained, Trained)
    assert all(np.isfinite(each).all() for each in trained.weights.values())


@pytest.mark.parametrize("name", RIVALS)
def test_only_a_method_that_needs_none_takes_a_train_without_bias_labels(name, settings_of, digits):
    settings = settings_of(**RIVALS[name], epochs=1)
    unlabelled = with_split(digits, "train", group={"background": np.full(97, -1)})
    if name not in WITHOUT_LABELS | {"dfr on held-out rows"}:
        with pytest.raises(InputError, match="needs a bias label for every training image"):
            settings.check_on(unlabelled)
        return
    settings.check_on(unlabelled)
    [without], [given] = (train(Job(data, [settings], 0)) for data in (unlabelled, digits))
    assert all(np.array_equal(each, given.weights[key]) for key, each in without.weights.items())


def test_every_number_of_a_rival_has_a_range_that_holds_its_default():
    for name in BaddSettings.methods.keys() - OLDER:
        listed = BaddSettings.methods[name]
        ranges = listed.kind.search_space()
        for key, field in listed.settings.model_fields.items():
            if field.annotation in (int, float) and not key.startswith("bias_"):
                values = ranges[key]
                values = values if isinstance(values, list) else [values["low"], values["high"]]
                assert min(values) <= field.default <= max(values)
                assert all(listed.settings(**{key: each}) for each in values)


def test_held_out_dfr_learns_from_its_own_rows_and_from_none_that_judge(settings_of, digits):
    def head(data):
        [trained] = train(Job(data, [settings_of(method="dfr", dfr_rows="held_out")], 0))
        return trained.weights["head.weight"].tolist()

    def relabelled(data, split):
        return with_split(data, split, y=(data[split].y + 1) % 10)

    assert head(relabelled(relabelled(relabelled(digits, "val"), "audit"), "test")) == head(digits)
    assert head(relabelled(digits, REWEIGHTING)) != head(digits)


def test_held_out_dfr_is_refused_without_its_rows(settings_of, few_digits):
    with pytest.raises(InputError, match=r"set data\.reweighting"):
        settings_of(method="dfr", dfr_rows="held_out").check_on(few_digits)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"method": "vanilla"}, {"method": "dfr", "bias_noise": 0.1}),
        ({"method": "dfr"}, {"method": "vanilla"}),
        ({"method": "disc"}, {"method": "dfr", "dfr_rows": "held_out"}),
        ({"method": "dfr", "dfr_epochs": 2}, {"method": "dfr", "dfr_epochs": 3}),
        ({"method": "vanilla", "head_epochs": 1}, {"method": "disc"}),
        ({"method": "groupdro"}, {"method": "groupdro", "head_epochs": 1, "head_balance": True}),
        ({"method": "badd"}, {"method": "badd", "head_epochs": 2}),
    ],
)
def test_a_shared_start_skips_its_epochs_and_changes_nothing(first, second, settings_of, digits):
    first, second = (settings_of(**each, augment="affine") for each in (first, second))
    assert first.shared_start() == second.shared_start() is not None
    train(Job(digits, [first], 0, start=(start := EveryEpoch())))
    [state], heard = start.saved, []

    def hear(epoch, figures):
        heard.extend([epoch] * ("train_loss" in figures[0]))

    [sharing] = train(Job(digits, [second], 0, start=EveryEpoch(state), on_epoch=hear))
    assert_same(train(Job(digits, [second], 0))[0], sharing)
    assert heard == list(range(3, len(sharing.curve) + 1))


def test_runs_that_differ_earlier_share_no_start(settings_of):
    changes = [{}, {"lr": 0.01}, {"method": "groupdro"}, {"method": "groupdro", "bias_noise": 0.1}]
    starts = [repr(settings_of(**{"method": "vanilla"} | each).shared_start()) for each in changes]
    assert len(set(starts)) == len(changes)
    assert settings_of(method="jtt").shared_start() is None


def test_a_balanced_bias_model_owes_less_to_the_class(digits):
    # The images show only their class, which nine bias labels in ten follow.
    rng = np.random.default_rng(0)
    label = np.arange(600) % 2
    bias = np.where(np.arange(600) < 540, label, 1 - label)
    x = rng.integers(0, 40, (600, 8, 8, 3)) + 200 * label[:, None, None, None]
    data = with_split(digits, "train", x=x.astype(np.uint8), y=label, group={"background": bias})
    data = replace(data, preprocessing={"size": 8})

    def agreement(balanced):
        settings = BaddSettings(width=0.25, bias_balanced=balanced, bias_lr=0.01, bias_steps=30)
        network = blank_network(settings, 8, 10).eval()
        load_weights(network, train_shared(Job(data, [settings], 0)))
        chances = network(torch.tensor(data["train"].x)).softmax(dim=1)
        return chances[range(600), label].mean().item()

    assert agreement(True) < 0.65 < agreement(False)


def test_a_users_assets_are_part_of_a_runs_id(settings_of, tmp_path):
    def identities():
        return [settings_of(method=name).identity() for name in ("lle", "disc", "vanilla")]

    before = identities()
    (tmp_path / "shifts.py").write_text(SHIFTS.replace("255", "250"))
    Image.new("RGB", (9, 9), "pink").save(tmp_path / "concepts/red/other.png")
    assert [old == new for old, new in zip(before, identities(), strict=True)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"method": "lle", "lle_augment": None}, "lle needs a function"),
        ({"method": "lle", "lle_augment": "inverted"}, "expected a function in a file"),
        ({"method": "lle", "lle_augment": "shifts.py:invert"}, "did you mean 'inverted'"),
        ({"method": "shifts.py:inverted"}, "expected a subclass"),
        ({"method": "disc", "disc_concepts": None}, "disc needs one folder"),
        ({"method": "disc", "disc_concepts": "concepts/red"}, "two or more concepts"),
        ({"method": "disc", "disc_concepts": "nowhere"}, "two or more concepts"),
    ],
)
def test_missing_assets_are_refused_before_training(params, message, settings_of, digits):
    with pytest.raises(InputError, match=message):
        settings_of(**params).check_on(digits)


def test_an_augmentation_of_the_wrong_shape_is_named(settings_of, digits):
    with pytest.raises(FairtuneError, match=r"shifts\.py:flat must return"):
        train(Job(digits, [settings_of(method="lle", lle_augment="shifts.py:flat")], 0))


def test_an_augmentations_error_names_its_line(settings_of, digits):
    settings = settings_of(method="lle", lle_augment="shifts.py:broken")
    with pytest.raises(TypeError) as raised:
        train(Job(digits, [settings], 0))
    assert raised.value.__notes__ == ["in shifts.py:broken (shifts.py, line 9)"]


def test_lists_of_augmentations_can_be_swept_under_a_hyphenated_key(settings_of, tmp_path, digits):
    space = {"lle-augment": [["shifts.py:inverted"], ["shifts.py:inverted", "shifts.py:flat"]]}
    study = only_study(
        tmp_path,
        trainer="images",
        data="biased-mnist",
        params={"method": "lle"},
        space=space,
        sampler="grid",
    )
    runs = [RunSpec.of(study, point, 0) for point in study.grid()]
    for run in runs:
        run.params.check_on(digits)
    assert [len(run.params.lle_augment) for run in runs] == [1, 2]
