import pytest
import torch

from fairtune.trainers.runtime import prepare_device
from tests.helpers import first_rows

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    return prepare_device(use_gpu=request.param == "cuda", threads=1)


@pytest.fixture(scope="session")
def few_digits(biased_mnist):
    return first_rows(biased_mnist, train=600, held_out=300)
