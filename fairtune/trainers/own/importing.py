"""Importing a user's modules from their shipped source, not from this machine's disk."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from fairtune.errors import InputError, cause, unknown
from fairtune.trainers.own.code import Module, OwnCode

# A worker may train several trainers, whose modules have the same names.
_IMPORTED: dict[OwnCode, dict[str, ModuleType]] = {}


class _Loader(SourceFileLoader):
    def __init__(self, module: Module) -> None:
        super().__init__(module.name, str(module.path))
        self._source = module.source

    def get_source(self, fullname: str) -> str:
        return self._source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


class _Shipped(MetaPathFinder):
    def __init__(self, code: OwnCode) -> None:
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


@contextmanager
def function_of(code: OwnCode) -> Iterator[Callable[..., object]]:
    """The trainer, callable within the block. Raises `InputError` if it can't be imported."""
    with _installed(code):
        try:
            module = importlib.import_module(code.module)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{code.name}: importing it raised {cause(error)} {line_of(error, code)}"
            ) from None
        yield _checked_function(module, code)


def line_of(error: BaseException, code: OwnCode) -> str:
    """The last line of the user's own that the error passed through."""
    names = {str(module.path): module.path.name for module in code.modules}
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in names]
    return f"({names[frames[-1].filename]}, line {frames[-1].lineno})" if frames else ""


def refuse_a_sweep_within_a_trainer() -> None:
    if any(isinstance(finder, _Shipped) for finder in sys.meta_path):
        raise InputError(
            "the trainer's file starts a sweep when it is imported; "
            'put that call under `if __name__ == "__main__":`'
        )


@contextmanager
def _installed(code: OwnCode) -> Iterator[None]:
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
        sys.path.append(str(code.root))
        stack.callback(sys.path.remove, str(code.root))
        if code.working_folder.is_dir():
            stack.enter_context(chdir(code.working_folder))
        yield


def _checked_function(module: ModuleType, code: OwnCode) -> Callable[..., object]:
    function: Callable[..., object] | None = getattr(module, code.function, None)
    if not callable(function):
        defined = [name for name, each in vars(module).items() if inspect.isfunction(each)]
        raise InputError(f"{code.name}: {unknown('function', code.function, defined)}")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise InputError(
            f"{code.name}: a trainer takes one argument: def {code.function}(run: fairtune.Run)"
        ) from None
    return function
