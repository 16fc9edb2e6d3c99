"""The built-in image methods, and finding one in a file of the user's.

Reading a sweep imports every file listed here, to learn its settings, and must stay quick. So
these files take PyTorch from `lazy`, which imports it at its first use.
"""

import pkgutil
from typing import Any, NamedTuple

from fairtune.core.errors import InputError, cause
from fairtune.core.plugins.code import Code
from fairtune.core.plugins.importing import importable, load
from fairtune.core.settings import Form

DEFAULT_METHOD = "badd"
_BUILT_IN = {
    "vanilla": "vanilla:Vanilla",
    "badd": "badd:BAdd",
    "groupdro": "groupdro:GroupDRO",
    "bias_balance": "bias_balance:BiasBalance",
    "dfr": "dfr:DFR",
    "flac": "flac:FLAC",
    "fairkl": "fairkl:FairKL",
    "biascon": "biascon:BiasCon",
    "end": "end:EnD",
    "lnl": "lnl:LNL",
    "di": "di:DomainIndependent",
    "rebias": "rebias:ReBias",
    "rubi": "rubi:RUBi",
    "learned_mixin": "learned_mixin:LearnedMixin",
    "lff": "lff:LfF",
    "jtt": "jtt:JTT",
    "debian": "debian:DebiAN",
    "lle": "lle:LLE",
    "disc": "disc:DISC",
}

# An exported model has no copy of the user's file, which these would need.
_INFERENCE_HOOKS = ("build_network", "inference_input", "inference_weights")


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
    kinds = {name: pkgutil.resolve_name(f"{__name__}.{at}") for name, at in _BUILT_IN.items()}
    return {name: Listed(kind, kind.settings_class()) for name, kind in kinds.items()}


def from_file(code: Code) -> Listed:
    """Import a user's method. Raises `InputError` unless it can be trained and exported."""
    base = pkgutil.resolve_name("fairtune.trainers.images.method:ImageMethod")
    kind: Any = load(code, "class")
    if base not in getattr(kind, "__mro__", ()):
        raise InputError(f"{code.name}: expected a subclass of fairtune.ImageMethod")
    if kind.__init__ is not base.__init__:
        raise InputError(f"{code.name}: build its networks and state in `setup`, not in `__init__`")
    for hook in _INFERENCE_HOOKS:
        if getattr(kind, hook) is not getattr(base, hook):
            raise InputError(
                f"{code.name}: it overrides `{hook}`, but a method from a file can't change the "
                "network that predicts, since an exported model is loaded without that file"
            )
    try:
        with importable(code):
            return Listed(kind, kind.settings_class(), code)
    except Exception as error:
        raise InputError(f"{code.name}: its settings can't be read: {cause(error)}") from None
