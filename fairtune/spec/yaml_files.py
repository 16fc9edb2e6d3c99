"""Finding YAML files by name, and reading and writing them without PyYAML's surprises."""

import re
from pathlib import Path
from typing import Any, ClassVar, Literal

import yaml

from fairtune.core.errors import InputError, match_name, quoted

Folder = Literal["sweeps", "search_spaces"]

_SUFFIXES = (".yaml", ".yml")
_PACKAGE = Path(__file__).parent.parent
_NOUNS = {"sweeps": "sweep", "search_spaces": "search space"}

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 250_000

# YAML 1.2's scalars. PyYAML follows 1.1, where 1e-4 is text, `no` is false and 010 is eight.
_SCALARS = {
    "null": r"~|null|",
    "bool": r"true|false",
    "int": r"[-+]?[0-9]{1,30}",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)(e[-+]?[0-9]+)?",
    "merge": r"<<",
}


def built_in(folder: Folder) -> Path:
    """A wheel holds these folders inside the package, a checkout beside it."""
    packaged = _PACKAGE / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def available(folder: Folder) -> dict[str, Path]:
    """Files by name; one in the working folder hides a built-in one."""
    return {
        path.stem: path
        for root in (built_in(folder), Path(folder))
        for path in sorted(root.glob("[!.]*"))
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
    }


def locate(folder: Folder, name_or_path: str, relative_to: Path = Path()) -> Path:
    """Raises `ValueError` where there is no such file."""
    path = relative_to / Path(name_or_path).expanduser()
    if path.is_file():
        return path
    if Path(name_or_path).name != name_or_path:
        raise ValueError(f"no such file: {path}")
    known = available(folder)
    name = path.stem if path.suffix.lower() in _SUFFIXES else name_or_path
    return known[match_name(_NOUNS[folder], name, known)]


class _YamlLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (f"tag:yaml.org,2002:{kind}", re.compile(rf"({pattern})\Z", re.IGNORECASE))
            for kind, pattern in _SCALARS.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _fault(f"the key {quoted(key.value)} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_YamlLoader.add_constructor("tag:yaml.org,2002:int", lambda loader, node: int(node.value))


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either version of YAML would read as something else."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = (  # type: ignore[misc]
        yaml.SafeDumper.yaml_implicit_resolvers | _YamlLoader.yaml_implicit_resolvers
    )


def as_yaml(document: Any) -> str:
    """Text that `parse_yaml` reads back as the document."""
    return yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file is over the limit of 1 MB")
    return parse_yaml(content, str(path))


def parse_yaml(content: str | bytes, source: str) -> Any:
    try:
        _check_expansion(content)
        return yaml.load(content, _YamlLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = " ".join(filter(None, [error.context, error.problem]))
        if "cannot start any token" in problem:
            problem += (
                "; indent with spaces, not tabs, and quote text that starts with a symbol, "
                'as in ">25"'
            )
        elif "block scalar" in problem:
            problem += '; quote a range, as in ">=10"'
        raise InputError(f"{source}: {line}{problem}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{source}: byte {error.position}: {error.reason}; save the file as UTF-8 text"
        ) from None
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{source}: a value doesn't fit its YAML tag: {error}") from None


def _check_expansion(content: str | bytes) -> None:
    """Refuse deep nesting, and aliases that multiply a small file, before anything is built."""
    values = 0
    open_collections: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(content, _YamlLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            # An alias to a collection that is still open would contain itself.
            sizes[event.anchor] = MAX_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise _fault(f"nested more than {MAX_DEPTH} levels deep", event.start_mark)
        if values > MAX_VALUES:
            raise _fault(f"expands to more than {MAX_VALUES:,} values", event.start_mark)


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
