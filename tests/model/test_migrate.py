"""Models from earlier releases open as today's would."""

import pickle
import zlib

import numpy as np
import pytest

from fairtune.core.counts import Vocabulary
from fairtune.core.migrate import upgraded_model
from fairtune.model.images.architecture import Architecture
from fairtune.model.own import PickledModel
from fairtune.trainers.images.settings import BaddSettings

RELEASED_METHODS = (
    "vanilla badd groupdro bias_balance dfr flac fairkl biascon end lnl di rebias rubi "
    "learned_mixin lff jtt debian disc"
)


@pytest.mark.parametrize(
    "params",
    [
        *({"method": name} for name in RELEASED_METHODS.split()),
        {"layer": 2, "fusion": "concat", "width": 0.5},
        {"fusion": "concat_keep", "backbone": "resnet18", "freeze": True},
        {"method": "lle", "lle_augment": "a.py:one"},
        {"method": "lle", "lle_augment": ["a.py:one", "a.py:two"]},
    ],
    ids=str,
)
def test_an_older_image_model_gets_the_network_that_its_method_builds(params):
    settings = BaddSettings(**params)
    about = {"trainer": "badd", "settings": settings.model_dump(mode="json"), "preprocessing": {}}
    network = Architecture(**upgraded_model(about)["network"])
    assert network == settings.new_method().inference_network()


def test_a_pickle_finds_a_class_whose_module_has_moved():
    then = pickle.dumps(Vocabulary, 0).replace(b"fairtune.core.counts", b"fairtune.counts")
    assert b"fairtune.counts" in then
    model = PickledModel(np.frombuffer(zlib.compress(then), np.uint8), None)
    assert model.modules == {"fairtune.core.counts"}
