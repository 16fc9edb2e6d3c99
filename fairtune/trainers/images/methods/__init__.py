"""The built-in image methods, and finding one in a file of the user's.

Reading a sweep imports every file listed here, to learn its settings, and must stay quick. So
these files take PyTorch from `lazy_torch`, which imports it at its first use.
"""

from typing import Any, NamedTuple

from fairtune.core.errors import InputError, cause
from fairtune.core.plugins.code import Code
from fairtune.core.plugins.importing import importable, load
from fairtune.core.settings import Form
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.methods.badd import BAdd
from fairtune.trainers.images.methods.bias_balance import BiasBalance
from fairtune.trainers.images.methods.biascon import BiasCon
from fairtune.trainers.images.methods.debian import DebiAN
from fairtune.trainers.images.methods.dfr import DFR
from fairtune.trainers.images.methods.di import DomainIndependent
from fairtune.trainers.images.methods.disc import DISC
from fairtune.trainers.images.methods.end import EnD
from fairtune.trainers.images.methods.fairkl import FairKL
from fairtune.trainers.images.methods.flac import FLAC
from fairtune.trainers.images.methods.groupdro import GroupDRO
from fairtune.trainers.images.methods.jtt import JTT
from fairtune.trainers.images.methods.learned_mixin import LearnedMixin
from fairtune.trainers.images.methods.lff import LfF
from fairtune.trainers.images.methods.lle import LLE
from fairtune.trainers.images.methods.lnl import LNL
from fairtune.trainers.images.methods.rebias import ReBias
from fairtune.trainers.images.methods.rubi import RUBi
from fairtune.trainers.images.methods.vanilla import Vanilla

DEFAULT_METHOD = "badd"
_BUILT_IN: dict[str, type[ImageMethod]] = {
    "vanilla": Vanilla,
    "badd": BAdd,
    "groupdro": GroupDRO,
    "bias_balance": BiasBalance,
    "dfr": DFR,
    "flac": FLAC,
    "fairkl": FairKL,
    "biascon": BiasCon,
    "end": EnD,
    "lnl": LNL,
    "di": DomainIndependent,
    "rebias": ReBias,
    "rubi": RUBi,
    "learned_mixin": LearnedMixin,
    "lff": LfF,
    "jtt": JTT,
    "debian": DebiAN,
    "lle": LLE,
    "disc": DISC,
}

# An exported model has no copy of the user's file, which these would need.
_INFERENCE_HOOKS = ("inference_network", "build_network", "inference_input", "inference_weights")


class Listed(NamedTuple):
    """A method that a study may name."""

    kind: Any
    """Its subclass of `ImageMethod`."""
    settings: type[Form]
    """Its own settings."""
    code: Code | None = None
    """Its source, if it is a user's."""


def built_in_methods() -> dict[str, Listed]:
    """The built-in methods, by the value of `method`."""
    return {name: Listed(kind, kind.settings_class()) for name, kind in _BUILT_IN.items()}


def from_file(code: Code) -> Listed:
    """Import a user's method. Raises `InputError` unless it can be trained and exported."""
    kind: Any = load(code, "class")
    if ImageMethod not in getattr(kind, "__mro__", ()):
        raise InputError(f"{code.name}: expected a subclass of fairtune.ImageMethod")
    if kind.__init__ is not ImageMethod.__init__:
        raise InputError(f"{code.name}: build its networks and state in `setup`, not in `__init__`")
    for hook in _INFERENCE_HOOKS:
        if getattr(kind, hook) is not getattr(ImageMethod, hook):
            raise InputError(
                f"{code.name}: it overrides `{hook}`, but a method from a file can't change the "
                "network that predicts, since an exported model is loaded without that file"
            )
    try:
        with importable(code):
            return Listed(kind, kind.settings_class(), code)
    except Exception as error:
        raise InputError(f"{code.name}: its settings can't be read: {cause(error)}") from None
