"""Files of weights that a run starts from: a user's own, or a backbone's published ones."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from fairtune.data.settings import file_hash
from fairtune.data.values import Texts, as_texts
from fairtune.errors import InputError, cause

# With their tags, so that a new default in timm can't change what a run id stands for.
TIMM_NAMES = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "swin_tiny": "swin_tiny_patch4_window7_224.ms_in1k",
    "vit_b16": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
}
_HUB_FILE = "model.safetensors"
_DIGEST = re.compile(r"#[0-9a-f]{16}$")


def path_of(entry: str) -> Path:
    """The file of a PATH#DIGEST entry. Raises `InputError` if its contents have changed."""
    path = Path(entry.rpartition("#")[0])
    if _entry(path) != entry:
        raise InputError(f"{path}: is not the file that the sweep started with")
    return path


def digests_of(entries: tuple[str, ...]) -> list[str]:
    """The digest of each PATH#DIGEST entry."""
    return [entry.rpartition("#")[2] for entry in entries]


def _as_texts(given: object) -> tuple[str, ...]:
    paths = given if isinstance(given, list) else [given] if isinstance(given, Path) else None
    return as_texts(given if paths is None else list(map(str, paths)))


def _entry(path: Path) -> str:
    return f"{path}#{file_hash(path)[:16]}"


def _with_digests(given: tuple[str, ...]) -> tuple[str, ...]:
    """Spell each file as PATH#DIGEST, so that a change shows. Such an entry isn't read again."""
    try:
        return tuple(
            each if _DIGEST.search(each) else _entry(Path(each).expanduser().absolute())
            for each in given
        )
    except InputError as error:
        raise ValueError(str(error)) from None


WeightFiles = Annotated[Texts, BeforeValidator(_as_texts), AfterValidator(_with_digests)]


def published_weights(backbone: str) -> Path:
    """The file of a backbone's published weights, downloaded once from the Hugging Face Hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = f"timm/{TIMM_NAMES[backbone]}"
    if isinstance(cached := try_to_load_from_cache(repository, _HUB_FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, _HUB_FILE))
    except Exception as error:
        raise InputError(
            f"params.pretrained: can't download the weights of {backbone} ({cause(error)[:200]}). "
            f"Fetch {_HUB_FILE} from https://huggingface.co/{repository}, "
            "and name the file in params.backbone_weights"
        ) from None
