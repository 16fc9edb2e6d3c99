import pytest
import safetensors.numpy
import torch
import torchvision
from huggingface_hub import try_to_load_from_cache

from fairtune.core.errors import InputError
from fairtune.model.images.backbones import BACKBONES
from fairtune.model.images.networks import on_device, weights_of
from fairtune.spec.load import load_sweep
from fairtune.spec.resume import resumed
from fairtune.spec.runs import RunSpec
from fairtune.trainers.images.building import blank_network, starting_network
from fairtune.trainers.images.gradcam import grad_cam
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.images.trainer import train, train_shared
from fairtune.trainers.protocol import Job
from tests.helpers import first_rows, same_weights, write_sweep
from tests.trainers.image_runs import method_of

SIDE = 32
IMAGES = torch.randint(256, (4, SIDE, SIDE, 3), generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module", params=BACKBONES)
def built(request, slim_backbones):
    return starting_network(BaddSettings(backbone=request.param), SIDE, classes=2, seed=0)


def test_the_four_stages_are_timms_whole_model(built):
    pixels = built.normalised(IMAGES.permute(0, 3, 1, 2).float())
    built.eval()
    features = built.features(IMAGES)
    assert torch.allclose(features, built.body(pixels), atol=1e-4)
    assert features.untyped_storage().nbytes() == features.nbytes


@pytest.mark.parametrize("layer", [1, 2, 3, 4])
def test_every_backbone_takes_a_training_step_at_every_layer(built, device, layer):
    network, images = on_device(built, device).eval(), IMAGES.to(device)
    network.layer = layer
    with torch.no_grad():
        bias = network.block_output(images.flip(0), layer)
        assert bias.shape[1] == network.channels[layer - 1]
        assert not torch.equal(network(images, bias), network(images))
    first = next(network.parameters())
    before, optimizer = first.detach().clone(), torch.optim.Adam([first])
    logits = network.train()(images, bias)
    torch.nn.functional.cross_entropy(logits, torch.tensor([0, 1, 0, 1], device=device)).backward()
    optimizer.step()
    network.zero_grad()
    assert first.isfinite().all()
    assert not torch.equal(first, before)
    on_device(network, "cpu")


def test_every_backbone_has_a_grad_cam_map(built):
    heat, predicted = grad_cam(built.eval(), IMAGES, None, layer=None)
    assert (heat.shape, predicted.shape) == ((4, SIDE, SIDE), (4,))
    assert (heat.min() >= 0, heat.max()) == (True, 1)


@pytest.mark.parametrize("backbone", BACKBONES)
@torch.no_grad()
def test_concatenation_fits_every_backbone_and_layer(backbone, slim_backbones):
    for layer in (1, 2, 3, 4):
        settings = BaddSettings(backbone=backbone, layer=layer, fusion="concat")
        network = settings.new_method().build_network(SIDE, 3)
        projected = torch.ones(4, network.channels[layer - 1], 1, 1)
        assert network(IMAGES, projected).shape == (4, 3)


@pytest.mark.parametrize(
    ("backbone", "channels"),
    [
        ("resnet50", (256, 512, 1024, 2048)),
        ("efficientnet_b0", (24, 40, 112, 1280)),
        ("swin_tiny", (96, 192, 384, 768)),
        ("vit_b16", (768,) * 4),
    ],
)
def test_at_full_size_a_backbones_stages_have_their_published_widths(backbone, channels):
    with torch.device("meta"):
        assert blank_network(BaddSettings(backbone=backbone), 224, 2).channels == channels


def test_a_torchvision_checkpoint_gives_torchvisions_features(tmp_path):
    theirs = torchvision.models.resnet18(num_classes=7).eval()
    wrapped = {f"module.{name}": each for name, each in theirs.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": wrapped}, path := tmp_path / "theirs.pth")
    settings = BaddSettings(backbone="resnet18", pretrained=True, backbone_weights=path)
    ours = starting_network(settings, SIDE, classes=2, seed=0).eval()
    theirs.fc = torch.nn.Identity()
    normalise = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    expected = theirs(normalise(IMAGES.permute(0, 3, 1, 2) / 255))
    assert torch.allclose(ours.features(IMAGES), expected, atol=1e-4)


@pytest.mark.parametrize("backbone", ["swin_tiny", "vit_b16"])
def test_a_transformers_weights_are_fitted_to_another_image_size(
    backbone, monkeypatch, slim_backbones
):
    published = blank_network(BaddSettings(backbone=backbone), 224, 2).body.state_dict()
    stored = {name: torch.ones(1).expand(each.shape) for name, each in published.items()}
    monkeypatch.setattr("fairtune.trainers.images.building._read", lambda path: stored)
    settings = BaddSettings(backbone=backbone, pretrained=True, backbone_weights=__file__)
    network = starting_network(settings, 64, classes=2, seed=0)
    assert all(torch.allclose(each, torch.ones(1)) for each in network.body.parameters())


def test_the_published_resnet_is_loaded_from_the_hubs_cache():
    path = try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors")
    if path is None:
        pytest.skip("needs timm/resnet18.a1_in1k in the Hugging Face cache")
    network = starting_network(BaddSettings(backbone="resnet18", pretrained=True), SIDE, 2, seed=0)
    published = safetensors.numpy.load_file(path)
    loaded = {k: v for k, v in weights_of(network.body).items() if "num_batches" not in k}
    assert same_weights(loaded, {name: published[name] for name in loaded})


def test_a_checkpoint_gives_the_run_that_training_the_bias_model_gives(few_digits, tmp_path):
    own = BaddSettings(epochs=1, bias_steps=0)
    safetensors.numpy.save_file(
        train_shared(Job(few_digits, [own], 0)), path := tmp_path / "b.safetensors"
    )
    loaded = BaddSettings(epochs=1, bias_checkpoint=path)
    assert loaded.shared_model() is None
    [first], [second] = (train(Job(few_digits, [each], 0)) for each in (own, loaded))
    assert same_weights(first.weights, second.weights)


def save_compact(path, seed):
    torch.save(starting_network(BaddSettings(), 28, 10, seed).state_dict(), path)
    return path


def test_several_checkpoints_are_summed(few_digits, tmp_path):
    paths = [save_compact(tmp_path / f"{seed}.pt", seed) for seed in (1, 2)]

    def features(checkpoints):
        settings = BaddSettings(bias_checkpoint=checkpoints, layer=2)
        source = method_of(Job(few_digits, [settings], 0)).source
        return source.features(None, None)(None, IMAGES)

    assert torch.equal(features(paths), features(paths[0]) + features(paths[1]))


def test_a_checkpoint_counts_by_its_contents(few_digits, tmp_path):
    def sweep(file):
        keys = {"trainer": "badd", "data": "biased-mnist", "params": {"bias_checkpoint": file}}
        return load_sweep(write_sweep(tmp_path, **keys))

    def run_id(file):
        return RunSpec.of(sweep(file).studies["sweep"], {}, 0).id

    (tmp_path / "copy.pt").write_bytes(save_compact(tmp_path / "bias.pt", 1).read_bytes())
    first, stored = run_id("bias.pt"), sweep("bias.pt").studies
    assert run_id("copy.pt") == first
    assert resumed(sweep("copy.pt"), stored).studies == sweep("copy.pt").studies
    save_compact(tmp_path / "bias.pt", 2)
    assert run_id("bias.pt") != first
    with pytest.raises(InputError, match="bias_checkpoint was"):
        resumed(sweep("bias.pt"), stored)
    started = RunSpec.of(stored["sweep"], {}, 0)
    assert started.id == first
    with pytest.raises(InputError, match="is not the file that the sweep started with"):
        train(Job(few_digits, [started.params], 0))


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"bias_checkpoint": "none.pt"}, "none.pt: can't be read"),
        ({"bias_checkpoint": "whole.pt"}, "whole.pt: expected a state dict"),
        ({"bias_checkpoint": "compact.pt", "width": 2}, "has the shape [16, 3, 5, 5], not [32,"),
        ({"bias_checkpoint": "compact.pt", "backbone": "resnet18"}, "it lacks conv1.weight"),
        ({"backbone_weights": "compact.pt"}, "set pretrained to true"),
        ({"backbone": "vit_b16"}, "a multiple of 16, and these have 28"),
        ({"backbone": "swin_tiny", "pretrained": True}, "name the file in params.backbone_weights"),
    ],
)
def test_weights_that_cant_be_used_are_refused_before_ray(
    cli, tmp_path, monkeypatch, mostly_blank_digits, params, expected
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    save_compact(tmp_path / "compact.pt", 0)
    torch.save(torch.nn.Linear(1, 1), tmp_path / "whole.pt")
    ended = cli("sweep", write_sweep(tmp_path, trainer="badd", data="biased-mnist", params=params))
    assert (ended.status, expected in ended.err) == (2, True), ended.err
    assert not (tmp_path / "results").exists()


def test_a_last_batch_of_one_image_joins_the_one_before(few_digits):
    few = first_rows(few_digits, train=5, held_out=5)
    settings = BaddSettings(backbone="resnet18", method="vanilla", batch_size=2, epochs=1)
    assert train(Job(few, [settings], 0))[0].steps == 2
