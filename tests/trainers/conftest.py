import numpy as np
import pytest
import torch
from PIL import Image

from fairtune.data import biased_mnist as mnist_module
from fairtune.trainers.runtime import prepare_device
from tests.helpers import first_rows

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As a worker has. More would spin while they wait for a core."""
    prepare_device(use_gpu=False, threads=1)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    return prepare_device(use_gpu=request.param == "cuda", threads=1)


@pytest.fixture(scope="session")
def few_digits(biased_mnist):
    return first_rows(biased_mnist, train=600, held_out=300)


@pytest.fixture(scope="session")
def assets(tmp_path_factory):
    """The settings that LLE and DISC need of a user."""
    folder = tmp_path_factory.mktemp("assets")
    (folder / "shifts.py").write_text("def inverted(images, files):\n    return 255 - images\n")
    for colour in ("red", "blue"):
        (folder / "concepts" / colour).mkdir(parents=True)
        Image.new("RGB", (9, 9), colour).save(folder / "concepts" / colour / "plain.png")
    return {"lle_augment": f"{folder}/shifts.py:inverted", "disc_concepts": f"{folder}/concepts"}


@pytest.fixture
def mostly_blank_digits(monkeypatch):
    """Biased-MNIST with all its labels, but no pixels to hold beyond each split's first eight."""
    paint = mnist_module._paint

    def paint_the_first(strokes, group):
        images = np.zeros((*strokes.shape, 3), np.uint8)
        images[:8] = paint(strokes[:8], {name: codes[:8] for name, codes in group.items()})
        return images

    monkeypatch.setattr(mnist_module, "_paint", paint_the_first)


@pytest.fixture(scope="module")
def slim_backbones():
    """timm's own models, with fewer channels or blocks. A transformer's stages keep their depth."""
    import timm

    create = timm.create_model
    slim = {
        "resnet50": {"layers": (1, 1, 1, 1), "channels": (8, 16, 32, 64)},
        "swin_tiny_patch4_window7_224": {"embed_dim": 12},
        "vit_base_patch16_224": {"embed_dim": 48},
    }

    def create_slim(name, **options):
        # Without weights, the real size costs nothing.
        is_weightless = torch.empty(0).is_meta
        return create(name, **options | ({} if is_weightless else slim.get(name.split(".")[0], {})))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm, "create_model", create_slim)
        yield
