"""Importing a user's modules from their shipped source, not from this machine's disk."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.metadata import EntryPoint, entry_points
from types import CodeType, ModuleType

from fairtune.core.errors import InputError, cause, unknown
from fairtune.core.plugins.code import Code, Module

# A worker may train several trainers, whose modules have the same names.
_IMPORTED: dict[Code, dict[str, ModuleType]] = {}


class _Loader(SourceFileLoader):
    def __init__(self, module: Module) -> None:
        super().__init__(module.name, str(module.path))
        self._source = module.source

    def get_source(self, fullname: str) -> str:
        return self._source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


class _Shipped(MetaPathFinder):
    def __init__(self, code: Code) -> None:
        self.modules = {module.name: module for module in code.modules}

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        if (module := self.modules.get(fullname)) is None:
            return None
        spec = ModuleSpec(fullname, _Loader(module), origin=str(module.path))
        spec.has_location = True
        if module.is_package:
            folder = module.path.parent if module.path.suffix == ".py" else module.path
            spec.submodule_search_locations = [str(folder)]
        return spec


@cache
def load(code: Code, kind: str = "name") -> object:
    """Import what `code` names, once a process. Raises `InputError` if that fails."""
    with importable(code):
        try:
            module = importlib.import_module(code.module)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{code.name}: importing it raised {cause(error)} {line_of(error, code)}"
            ) from None
    return _named(module, code.name, kind)


def load_from_library(reference: str) -> object:
    """Import `MODULE:NAME` from where it is installed. Raises `InputError` if that fails."""
    try:
        module = importlib.import_module(reference.rpartition(":")[0])
    except (Exception, SystemExit) as error:
        raise InputError(f"{reference}: importing it raised {cause(error)}") from None
    return _named(module, reference, "name")


@cache
def installed_trainers() -> dict[str, EntryPoint]:
    """The trainers that installed packages offer, by name."""
    return {each.name: each for each in entry_points(group="fairtune.trainers")}


def load_entry_point(name: str) -> object:
    """Import the trainer that a package offers. Raises `InputError` if that fails."""
    if (entry_point := installed_trainers().get(name)) is None:
        raise InputError(f"the trainer {name} isn't at hand: install the package that has it")
    try:
        return entry_point.load()
    except Exception as error:
        raise InputError(
            f"trainer {name}: importing {entry_point.value} raised {cause(error)}"
        ) from None


def _named(module: ModuleType, reference: str, kind: str) -> object:
    if not hasattr(module, attribute := reference.rpartition(":")[2]):
        defined = [
            name
            for name, each in vars(module).items()
            if not (name.startswith("_") or inspect.ismodule(each))
        ]
        raise InputError(f"{reference}: {unknown(kind, attribute, defined)}")
    return getattr(module, attribute)


@contextmanager
def importable(*codes: Code) -> Iterator[None]:
    """Let this code's modules be imported within the block, in the sweep's working folder."""
    with ExitStack() as stack:
        for code in codes:
            stack.enter_context(_installed(code))
        yield


@contextmanager
def running(*codes: Code) -> Iterator[None]:
    """As `importable`, and an error gets a note of the user's line that it passed through."""
    with importable(*codes):
        try:
            yield
        except Exception as error:
            for line in filter(None, (line_of(error, code) for code in codes)):
                error.add_note(line)
            raise


def line_of(error: BaseException, code: Code) -> str:
    """The last line of the user's own that the error passed through."""
    names = {str(module.path): module.path.name for module in code.modules}
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in names]
    return f"({names[frames[-1].filename]}, line {frames[-1].lineno})" if frames else ""


def refuse_a_sweep_within_a_trainer() -> None:
    """Raise `InputError` if a user's module is being imported or run by fairtune."""
    if any(isinstance(finder, _Shipped) for finder in sys.meta_path):
        raise InputError(
            "the trainer's file starts a sweep when it is imported; "
            'put that call under `if __name__ == "__main__":`'
        )


@contextmanager
def _installed(code: Code) -> Iterator[None]:
    finder = _Shipped(code)

    def take_modules() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in finder.modules if name in sys.modules}

    with ExitStack() as stack:
        stack.callback(sys.modules.update, take_modules())
        stack.callback(lambda: _IMPORTED.update({code: take_modules()}))
        sys.modules.update(_IMPORTED.get(code, {}))
        sys.meta_path.insert(0, finder)
        stack.callback(sys.meta_path.remove, finder)
        # For the processes that the trainer starts, such as joblib's, which import by name.
        if str(code.root) not in sys.path:
            sys.path.append(str(code.root))
            stack.callback(sys.path.remove, str(code.root))
        if code.working_folder.is_dir():
            stack.enter_context(chdir(code.working_folder))
        yield
