"""The baselines, several biases at once, augmentation, and the diagnostics."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fairtune.core.counts import Tally, Vocabulary
from fairtune.data.sources import FbBiasedMnistSettings
from fairtune.metrics import shift_metrics
from fairtune.model.images.networks import load_weights
from fairtune.trainers.images.augment import augmented
from fairtune.trainers.images.building import blank_network
from fairtune.trainers.images.diagnostics import feature_similarity
from fairtune.trainers.images.fitting import Fit, adam
from fairtune.trainers.images.gradcam import grad_cam
from fairtune.trainers.images.labels import Labels
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.pixels import Pixels
from fairtune.trainers.images.run import Batch
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.images.trainer import train, train_shared
from fairtune.trainers.protocol import Job
from tests.helpers import first_rows, with_split
from tests.trainers.image_runs import method_of, with_assets

# Class 0 has three images with bias 0 and one with bias 1; class 1 has two with bias 1.
LABELS = Labels(torch.tensor([0, 0, 0, 0, 1, 1]), 2, torch.tensor([[0, 0, 0, 1, 1, 1]]), (2,))


def method(name, **settings):
    made = BaddSettings(method=name, **settings).new_method()
    network = SimpleNamespace(head=torch.nn.Identity())
    made.run = SimpleNamespace(labels=LABELS, device="cpu", network=network)
    made.setup()
    return made


def loss_on(method, logits, rows):
    of_all_rows = torch.zeros(6, 2).index_copy(0, rows, logits)
    return method.loss(Batch(method.run, rows, of_all_rows))


@pytest.fixture(scope="module")
def two_biases():
    return first_rows(FbBiasedMnistSettings(name="fb-biased-mnist", q=0.5).load(), 1500, 200)


def test_bias_balance_shifts_the_logits_by_the_log_prior():
    # With one added to each count, p(class 0 | bias 0) is 4/5 and p(class 0 | bias 1) is 2/5.
    loss = loss_on(method("bias_balance"), torch.zeros(2, 2), torch.tensor([0, 3]))
    assert float(loss) == pytest.approx(-(math.log(4 / 5) + math.log(2 / 5)) / 2)


def test_groupdro_moves_weight_to_the_cell_that_does_worst():
    dro, rows = method("groupdro", dro_step=1), torch.tensor([0, 1, 3])
    logits = torch.tensor([[1, 1], [1, 1], [1, 7]]).log()
    # The three cells' losses are log 2, log 8 and none, so their weights go 2:8:1, then 4:64:1.
    for weights in ([2, 8, 1], [4, 64, 1]):
        expected = np.average([math.log(2), math.log(8), 0], weights=weights)
        assert float(loss_on(dro, logits, rows)) == pytest.approx(expected)


@pytest.mark.parametrize("chances", [method("groupdro").chances, method("dfr").stages()[1].chances])
def test_groupdro_and_dfrs_head_draw_every_cell_equally_often(chances):
    drawn = []

    def step(rows):
        drawn.extend(LABELS.cells()[rows].tolist())
        return torch.zeros(())

    fit = Fit([], rows=6, batch_size=6, epochs=300, schedule="constant", seed=0, chances=chances())
    list(fit.epochs(step))
    assert np.bincount(drawn) / len(drawn) == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3], abs=0.03)


def test_dfr_is_vanilla_with_another_head(few_digits, device):
    [vanilla], [dfr] = (
        train(Job(few_digits, [BaddSettings(method=name, epochs=1)], 0, device))
        for name in ("vanilla", "dfr")
    )
    changed = {k for k in dfr.weights if not np.array_equal(vanilla.weights[k], dfr.weights[k])}
    assert changed == {"head.weight", "head.bias"}


def test_each_attribute_gets_a_bias_model_and_b_is_their_sum(two_biases):
    settings = BaddSettings(bias_epochs=5, bias_lr=0.01, bias_scale=0.5)
    job = Job(two_biases, [settings], 0)
    shared, pixels = train_shared(job), Pixels(two_biases, "val", "cpu")
    rows, own = torch.arange(200), []
    for prefix, attribute in (("", "background"), ("1.", "foreground")):
        model = blank_network(settings, 28, 10).eval()
        load_weights(model, {name: shared[prefix + name] for name in model.state_dict()})
        predicted = model(pixels[rows]).argmax(dim=1).numpy()
        assert np.mean(predicted == two_biases["val"].group[attribute]) > 0.8
        own.append(model.block_output(pixels[rows], 4))
    source = method_of(replace(job, shared=shared)).source
    found = source.features(pixels, Labels.of(job, "val"))(rows, pixels[rows])
    assert torch.allclose(found, (own[0] + own[1]) / 2, atol=1e-5)


def test_the_bias_model_learns_the_bias_from_a_small_set_too(two_biases):
    few = first_rows(two_biases, train=200, held_out=200)
    shared, model = (
        train_shared(Job(few, [BaddSettings()], 0)),
        blank_network(BaddSettings(), 28, 10),
    )
    load_weights(model.eval(), {name: shared[name] for name in model.state_dict()})
    predicted = model(torch.tensor(few["val"].x)).argmax(dim=1).numpy()
    assert np.mean(predicted == few["val"].group["background"]) > 0.9


def test_projections_are_summed_over_attributes(two_biases):
    job = Job(two_biases, [BaddSettings(bias_source="projection")], 0)
    source = method_of(job).source
    background, foreground = source.weights().values()
    group = two_biases["train"].group
    found = source.features(None, Labels.of(job))(torch.arange(1500), None)
    assert np.array_equal(found, background[group["background"]] + foreground[group["foreground"]])


@pytest.mark.parametrize("name", BaddSettings.methods)
def test_every_method_reports_each_bias_and_the_gaps(two_biases, name, assets):
    short = {"epochs": 1, "augment": "affine", "bias_steps": 0, "width": 0.25}
    [trained] = train(Job(two_biases, [with_assets(assets, method=name, **short)], 0))
    metrics = trained.metrics("val", two_biases.train_counts())
    assert metrics["rd"] == max(metrics["rd_background"], metrics["rd_foreground"])
    assert metrics["accuracy_gap_background_and_foreground"] is not None


def test_urbancars_figures_by_hand():
    vocabulary = Vocabulary(("a", "b"), {"bg": ("a", "b"), "obj": ("a", "b")})

    def instances(sizes):
        """So many of each class with no bias against it, bg alone, obj alone, and both."""
        label = np.repeat([0, 1], sum(sizes))
        bg, obj = (np.tile(np.repeat(flips, sizes), 2) for flips in ([0, 1, 0, 1], [0, 0, 1, 1]))
        return label, {"bg": label ^ bg, "obj": label ^ obj}

    label, group = instances([10] * 4)
    is_wrong = np.tile(np.concatenate([np.arange(10) < wrong for wrong in (0, 2, 1, 6)]), 2)
    counts = Tally(vocabulary, label=label, group=group)(label ^ is_wrong)
    usual = 0.9025 + 0.0475 * 0.8 + 0.0475 * 0.9 + 0.0025 * 0.4
    assert shift_metrics(
        counts, vocabulary.cell_counts(*instances([361, 19, 19, 1]))
    ) == pytest.approx(
        {
            "in_distribution_accuracy": usual,
            "accuracy_gap_bg": 0.8 - usual,
            "accuracy_gap_obj": 0.9 - usual,
            "accuracy_gap_bg_and_obj": 0.4 - usual,
        }
    )


def test_aligned_and_conflicting_loss_make_up_the_training_loss(few_digits, device):
    [epoch] = train(Job(few_digits, [BaddSettings(epochs=1, bias_steps=0)], 0, device))[0].curve
    split = few_digits["train"]
    share = np.mean(split.y != split.group["background"])
    parts = [epoch["train_aligned_loss"], epoch["train_conflicting_loss"]]
    assert np.average(parts, weights=[1 - share, share]) == pytest.approx(epoch["train_loss"])
    assert parts[0] < parts[1]
    aligned = with_split(few_digits, "train", group={"background": split.y})
    [epoch] = train(Job(aligned, [BaddSettings(epochs=1, bias_steps=0)], 0, device))[0].curve
    assert epoch["train_conflicting_loss"] is None


def test_feature_similarity_is_1_for_shape_alone_and_lower_for_colour(biased_mnist):
    def similarity(features):
        network = type("Stub", (), {"features": staticmethod(features)})
        return feature_similarity(network, biased_mnist, "val", "cpu")["feature_similarity"]

    assert similarity(
        lambda images: (images == 255).all(dim=-1).flatten(1).float()
    ) == pytest.approx(1)
    # Only pure red has this feature, and only pure green the other: no two copies share one.
    pure = torch.tensor([[255, 0, 0], [0, 255, 0]])
    assert similarity(lambda images: (images[:, 0, :1] == pure).all(dim=-1).float()) == 0


def views(kind, size=16):
    image = torch.randint(1, 256, (16, 16, 3), generator=torch.Generator().manual_seed(0))
    return image, augmented(image.expand(40, -1, -1, -1), size, kind, np.random.default_rng(0))


def test_flip_mirrors_some_images_of_a_batch_and_crops_the_centre():
    image, flipped = views("flip", size=12)
    centre = image[2:14, 2:14]
    kept, mirrored = (
        (flipped.round() == each).flatten(1).all(dim=1) for each in (centre, centre.flip(1))
    )
    assert (kept ^ mirrored).all()
    assert 10 < kept.sum() < 30


def test_pad_crop_shifts_by_whole_pixels():
    image, shifted = views("pad_crop")
    padded = torch.nn.functional.pad(image, (0, 0, 2, 2, 2, 2))
    crops = [padded[y : y + 16, x : x + 16] for y in range(5) for x in range(5)]
    for view in shifted.round():
        assert any((view == each).all() or (view == each.flip(1)).all() for each in crops)


@pytest.mark.parametrize("kind", ["affine", "resized_crop"])
def test_each_image_gets_a_view_of_its_own_with_no_new_colour_at_the_edge(kind):
    _, found = views(kind)
    assert len(found.flatten(1).unique(dim=0)) == 40
    assert found.min() >= 1


@pytest.mark.parametrize("decay_all", [True, False])
def test_weight_decay_can_spare_scales_and_offsets(decay_all):
    matrix, scale = torch.nn.Parameter(torch.ones(2, 2)), torch.nn.Parameter(torch.ones(2))
    ImageMethod.minimise(0 * (matrix @ scale).sum(), adam([matrix, scale], 0.1, 1, decay_all))
    assert (matrix[0, 0].item(), scale[0].item()) == pytest.approx((0.9, 0.9 if decay_all else 1))


def test_grad_cam_finds_the_place_that_decides():
    network = blank_network(BaddSettings(), 28, 2).eval()
    for block in network.blocks:
        block[0].weight.data.fill_(0.01)
    network.head.weight.data[0], network.head.weight.data[1] = 0, 1
    images = torch.zeros(2, 28, 28, 3)
    images[0, :9, 19:] = images[1, 19:, :9] = 255
    heat, predicted = grad_cam(network, images, None, layer=None)
    assert predicted.tolist() == [1, 1]
    for image, found in zip(images, heat, strict=True):
        assert image.flatten(0, 1)[found.argmax()].all()
        assert found[12:16, 12:16].max() == 0
