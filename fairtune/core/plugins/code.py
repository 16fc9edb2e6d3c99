"""A user's code as source text, so that it reaches any node and is the same for every run."""

import ast
import hashlib
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source, resolve_name
from pathlib import Path
from typing import Any, Self

from fairtune.core.errors import quoted


@dataclass(frozen=True)
class Module:
    """One of the user's modules."""

    name: str
    path: Path
    """Where the sweep's machine has it. A package without `__init__.py` is its folder."""
    source: str

    @property
    def is_package(self) -> bool:
        return self.path.suffix != ".py" or self.path.name == "__init__.py"


@dataclass(frozen=True)
class Code:
    """A function, class or record that `FILE.py:NAME` or `MODULE:NAME` names, with its source."""

    name: str
    """Without folders, so that a project can move."""
    module: str
    attribute: str
    modules: tuple[Module, ...]
    """The attribute's module, and the user's other modules that it imports."""
    root: Path
    working_folder: Path
    imports_torch: bool

    @cached_property
    def digest(self) -> str:
        """A hash of all the source, wherever it lies."""
        sources = sorted((module.name, module.source) for module in self.modules)
        return hashlib.sha256(json.dumps(sources).encode()).hexdigest()[:16]

    def to_json(self) -> dict[str, Any]:
        """The source, for a model file to hold. It names no folder of this machine."""
        modules = [
            [each.name, each.path.relative_to(self.root).as_posix(), each.source]
            for each in self.modules
        ]
        return {"name": self.name, "module": self.module, "modules": modules}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`. Its folders are made up, so no file on disk is imported."""
        root = Path("/<model>")
        modules = tuple(Module(name, root / path, text) for name, path, text in stored["modules"])
        attribute = stored["name"].rpartition(":")[2]
        return cls(stored["name"], stored["module"], attribute, modules, root, root, False)

    @property
    def imported(self) -> set[str]:
        """The names that its modules may import."""
        return {name for module in self.modules for name in _imports(module)}

    @property
    def is_def(self) -> bool:
        """Whether its module defines it by a plain `def`, which shows without importing it."""
        [source] = (each.source for each in self.modules if each.name == self.module)
        return any(
            isinstance(node, ast.FunctionDef)
            and node.name == self.attribute
            and not node.decorator_list
            for node in ast.parse(source).body
        )


def names_code(text: str) -> bool:
    """Whether the text is meant to name a user's code, and not something built in."""
    return ":" in text or text.lower().endswith(".py")


def reference_to(function: Callable[..., Any]) -> str:
    """How a sweep file would name this function."""
    module = inspect.getmodule(function)
    name, file = getattr(function, "__name__", ""), getattr(module, "__file__", None)
    if module is None or file is None or getattr(module, name, None) is not function:
        raise ValueError("the function must be defined at the top level of a .py file")
    return f"{module.__name__ if '.' in module.__name__ else file}:{name}"


def library_reference(reference: str, folder: Path) -> str | None:
    """`MODULE:NAME` without spaces, if the module is part of a package that pip has installed."""
    module, _, attribute = (part.strip() for part in reference.rpartition(":"))
    if module.lower().endswith(".py") or not attribute.isidentifier():
        return None
    try:
        root, is_installed = _root_of(module, folder)
    except ValueError:
        return None
    # A script's folder is on Python's path too, and so is a project that is installed as editable.
    return f"{module}:{attribute}" if is_installed and any(root.glob("*.dist-info")) else None


def read_code(reference: str, folder: Path, kind: str = "FUNCTION", example: str = "train") -> Code:
    """Read the source that `reference` names, relative to `folder`. Raises `ValueError`."""
    target, _, attribute = (part.strip() for part in reference.rpartition(":"))
    if not target or not attribute.isidentifier():
        raise ValueError(
            f"expected FILE.py:{kind} or MODULE:{kind}, like my_file.py:{example}; "
            f"got {quoted(reference)}"
        )
    if target.lower().endswith(".py"):
        path = (folder / Path(target).expanduser()).absolute()
        if not path.is_file():
            raise ValueError(f"no such file: {path}")
        name = path.stem.replace(".", "_")
        # As `random` or `code`, it would take the place of Python's own module.
        name = f"{name}_" if _is_reserved(name) else name
        root, is_installed, target = path.parent, False, path.name
        first = [_read(name, path)]
    else:
        name = target
        root, is_installed = _root_of(name, folder)
        first = list(_with_parents(name, root))

    modules = {module.name: module for module in first}
    waiting, imported = list(first), set()
    while waiting:
        for wanted in _imports(waiting.pop()):
            top = wanted.partition(".")[0]
            imported.add(top)
            # Beside an installed package lie all the others, which nodes have of their own.
            if _is_reserved(top) or (is_installed and top != name.partition(".")[0]):
                continue
            if wanted not in modules and _file_of(wanted, root):
                new = [each for each in _with_parents(wanted, root) if each.name not in modules]
                modules |= {each.name: each for each in new}
                waiting += new
    return Code(
        name=f"{target}:{attribute}",
        module=name,
        attribute=attribute,
        modules=tuple(modules.values()),
        root=root,
        working_folder=Path.cwd(),
        imports_torch="torch" in imported,
    )


def _is_reserved(name: str) -> bool:
    return name in sys.stdlib_module_names or name == "fairtune"


def _root_of(name: str, folder: Path) -> tuple[Path, bool]:
    """The folder that the module is imported from, and whether that is on Python's own path."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"{quoted(name)} is neither a module's name nor a file ending in .py")
    near = [folder.absolute(), Path.cwd()]
    for root in [*near, *(Path(entry).absolute() for entry in sys.path)]:
        if _file_of(name, root):
            return root, root not in near
    raise ValueError(
        f"no module {quoted(name)} beside the sweep file, in the working folder or installed"
    )


def _file_of(name: str, root: Path) -> Path | None:
    base = root.joinpath(*name.split("."))
    return next(filter(Path.is_file, [base / "__init__.py", base.with_suffix(".py")]), None)


def _with_parents(name: str, root: Path) -> Iterator[Module]:
    parts = name.split(".")
    for depth in range(1, len(parts) + 1):
        own = ".".join(parts[:depth])
        file = _file_of(own, root)
        yield _read(own, file) if file else Module(own, root.joinpath(*parts[:depth]), "")


def _read(name: str, path: Path) -> Module:
    try:
        return Module(name, path, decode_source(path.read_bytes()))
    except (OSError, SyntaxError, UnicodeError) as error:
        raise ValueError(f"{path} can't be read as Python: {error}") from None


def _imports(module: Module) -> Iterator[str]:
    """The names that a module may import: `from a import b` gives both `a` and `a.b`."""
    try:
        tree = ast.parse(module.source, module.path)
    except SyntaxError as error:
        raise ValueError(f"{module.path}, line {error.lineno}: {error.msg}") from None
    package = module.name if module.is_package else module.name.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            try:
                base = resolve_name("." * node.level + (node.module or ""), package)
            except ImportError:
                raise ValueError(
                    f"{module.path}, line {node.lineno}: a relative import needs a package; "
                    "name it like my_package.my_module:train"
                ) from None
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
