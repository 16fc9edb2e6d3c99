"""The backbones: fairtune's own networks, five of timm's by short names, or any other."""

from functools import cache
from typing import Annotated

from pydantic import AfterValidator

from fairtune.core.errors import match_name, quoted, unknown

PLAIN_BACKBONES = ("compact", "paper")
# With their tags, so that a new default in timm can't change what a run id stands for.
TIMM_NAMES = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "swin_tiny": "swin_tiny_patch4_window7_224.ms_in1k",
    "vit_b16": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
}
_SHORT_NAMES = (*PLAIN_BACKBONES, *TIMM_NAMES)


def timm_name(backbone: str) -> str:
    """The backbone's name in timm, with the tag of its weights."""
    return TIMM_NAMES.get(backbone, backbone)


def staged_as(backbone: str) -> str | None:
    """The short name of the backbone's architecture, if fairtune can cut that into four stages."""
    if backbone in _SHORT_NAMES:
        return backbone
    architecture = backbone.partition(".")[0]
    return next((k for k, v in TIMM_NAMES.items() if v.startswith(f"{architecture}.")), None)


@cache
def _settled(written: str) -> str:
    """The one spelling of a backbone: its short name, or else timm's with a tag."""
    try:
        return match_name("backbone", written, _SHORT_NAMES)
    except ValueError:
        pass
    # timm takes seconds to import, which a short name spares.
    import timm

    tagged = timm.list_pretrained()
    known = [*_SHORT_NAMES, *timm.list_models(), *tagged]
    try:
        name = match_name("backbone", written.removeprefix("timm/"), dict.fromkeys(known))
    except ValueError:
        nearest = unknown("backbone", written, known).partition(" Choose from")[0]
        raise ValueError(
            f"{nearest} Choose from: {', '.join(_SHORT_NAMES)}, or any name in "
            f"timm.list_models(), such as {quoted('vit_small_patch14_dinov2.lvd142m')}"
        ) from None
    if "." not in name and (tag := getattr(timm.get_pretrained_cfg(name), "tag", None)):
        name = f"{name}.{tag}"
    return next((short for short, full in TIMM_NAMES.items() if full == name), name)


Backbone = Annotated[str, AfterValidator(_settled)]
