"""A function or class from a notebook's cell as a module's source, since code travels as text."""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from fairtune.core.errors import InputError

_LONGEST_CONSTANT = 10_000


def is_from_a_cell(trainer: object) -> bool:
    """Whether it is a function or class of the main program, where that is no file."""
    is_code = inspect.isfunction(trainer) or inspect.isclass(trainer)
    is_main = is_code and getattr(trainer, "__module__", None) == "__main__"
    return is_main and not hasattr(sys.modules["__main__"], "__file__")


def module_source(trainer: Any) -> str:
    """Its definition, after those of the notebook's imports, constants and code that it uses."""
    statements: dict[str, str] = {}
    namespace = vars(sys.modules["__main__"])
    name = trainer.__name__
    if namespace.get(name) is not trainer:
        raise InputError(f"trainer: define {name} by `def` or `class` at the top level of a cell")
    _add(name, namespace, statements, name)
    return "\n\n".join(statements.values()) + "\n"


def _add(name: str, namespace: Mapping[str, Any], statements: dict[str, str], user: str) -> None:
    """Add the statement that binds a name, after those that it needs."""
    if name in statements or name not in namespace:
        return
    value = namespace[name]
    if not is_from_a_cell(value):
        statements[name] = _binding(name, value, user)
        return
    statements[name], source = "", _definition(name, value)
    for used in sorted(set(_globals_in(symtable.symtable(source, name, "exec")))):
        _add(used, namespace, statements, name)
    for module in sorted(set(_submodules_in(source, namespace))):
        statements[module] = f"__import__({module!r})"
    # Last, since its decorators, defaults and bases are worked out as it is defined.
    del statements[name]
    statements[name] = source


def _definition(name: str, value: Any) -> str:
    """The source of a `def` or `class`. Python finds a class's only by way of its methods."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    for function in filter(is_from_a_cell, filter(inspect.isfunction, members)):
        code = inspect.unwrap(function).__code__
        for node in ast.parse("".join(linecache.getlines(code.co_filename))).body:
            is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name
            if is_definition and code.co_firstlineno <= (node.end_lineno or 0):
                return ast.unparse(node)
    raise InputError(
        f"trainer: the source of {name} can't be found; define it by `def` or `class` at the top "
        "level of a cell, or in a .py file"
    )


def _globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    for symbol in scope.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _globals_in(inner)


def _submodules_in(source: str, namespace: Mapping[str, Any]) -> Iterator[str]:
    """Such as `sklearn.tree`, which `import sklearn` alone doesn't give."""
    for node in ast.walk(ast.parse(source)):
        first, _, rest = (ast.unparse(node) if isinstance(node, ast.Attribute) else "").partition(
            "."
        )
        module = namespace.get(first)
        if inspect.ismodule(module) and (whole := f"{module.__name__}.{rest}") in sys.modules:
            yield whole


def _binding(name: str, value: Any, user: str) -> str:
    if inspect.ismodule(value):
        return f"import {value.__name__} as {name}"
    home, own_name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    is_named = isinstance(home, str) and isinstance(own_name, str) and home != "__main__"
    if is_named and getattr(sys.modules.get(str(home)), str(own_name), None) is value:
        return f"from {home} import {own_name} as {name}"
    if (constant := _as_constant(value)) is not None:
        return f"{name} = {constant}"
    raise InputError(
        f"trainer: {user} uses {name}, a {type(value).__name__} of the notebook's, which can't "
        f"reach the workers. Make it inside {user}; or give a table as data=, and read run.data"
    )


def _as_constant(value: Any) -> str | None:
    """The text of a number, a text, or a list, tuple or dict of such. None for anything else."""
    try:
        text = repr(value)
        back = ast.literal_eval(text) if len(text) <= _LONGEST_CONSTANT else ...
    except (ValueError, SyntaxError):
        return None
    if type(back) is not type(value) or back != value:
        return None
    # A set's order differs from one session to the next, and would change the runs' ids.
    return f"set({sorted(value, key=repr)!r})" if isinstance(value, set) else text
