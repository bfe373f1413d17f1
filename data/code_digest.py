"""A digest of the code that a function runs, so that a cache notices when that code is edited."""

import dis
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, partial
from importlib.util import find_spec
from inspect import getattr_static
from itertools import pairwise
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from data.cache import digest

_PROJECT = Path(__file__).parents[1]
_STANDARD_LIBRARY = Path(dis.__file__).parent
_PLAIN = (type(None), Number, str, bytes, range, Enum)
_WRAPPERS = (MethodType, classmethod, staticmethod, property, cached_property)
_WRAPPER_ATTRIBUTES = ("__func__", "__self__", "fget", "func")
_MUTATORS = ("add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update")


def code_digest(*callables: object) -> str:
    """Digests the callables, and the functions, classes and global constants that they reach.

    Only the project's and the user's code is followed, and no library's. Docstrings, comments,
    line numbers and file names do not count, nor do variables that the code itself modifies.

    Of the values in closures, defaults and partials, numbers, strings and tuples of them count.
    Any other object counts by its code alone, so its content belongs in the cache's settings.
    A class with a `source_folder` counts by the files there, which is quicker for a large package.
    """
    modified: set[object] = set()
    _Walk(modified).describe_callables(callables)  # only to find the variables to leave out
    return digest(_Walk(modified).describe_callables(callables))


class _Walk:
    """Describes objects as nested lists, which are the same in every process."""

    def __init__(self, modified: set[object]) -> None:
        self._modified = modified  # closure cells by id, and globals by namespace id and name
        self._visit_numbers: dict[object, int] = {}

    def describe_callables(self, callables: tuple[object, ...]) -> object:
        """A callable instance's attributes are treated like a function's closure."""
        descriptions = []
        for function in callables:
            instance = function.__self__ if isinstance(function, MethodType) else function
            lazy = _attributes_set(type(instance), by_init=False)
            names = _attributes_set(type(instance), by_init=True) - lazy
            attributes = [getattr(instance, name, None) for name in sorted(names)]
            descriptions.append([self.describe(value) for value in (function, *attributes)])
        return descriptions

    def describe(self, value: Any, is_constant: bool = False) -> object:
        """A list, set, dict or array counts by its content only if it `is_constant`."""
        if _is_plain(value):
            return repr(value)
        if isinstance(value, re.Pattern):
            return [repr(value.pattern), value.flags]
        if is_constant and isinstance(value, np.ndarray):
            return repr(value.tolist())
        if isinstance(value, (tuple, list, set, frozenset, dict)):
            return self._container(value, is_constant)
        if isinstance(value, CodeType):
            return _bytecode_digest(value)
        if isinstance(value, (FunctionType, type)) and _is_user_code(value):
            if value in self._visit_numbers:
                return self._visit_numbers[value]
            self._visit_numbers[value] = len(self._visit_numbers)
            return self._class(value) if isinstance(value, type) else self._function(value)
        if parts := _wrapped_parts(value):
            return [self.describe(part, is_constant) for part in parts]
        if _is_user_code(type(value)):
            return self.describe(type(value))
        return getattr(value, "__name__", None) if callable(value) else None

    def _container(self, container: Any, is_constant: bool) -> object:
        if isinstance(container, dict):
            container = container.items() if is_constant else container.values()
        items = [item for item in container if is_constant or callable(item)]
        if isinstance(container, (set, frozenset)):
            items.sort(key=lambda item: getattr(item, "__name__", repr(item)))
        return [self.describe(item, is_constant) for item in items]

    def _class(self, cls: type) -> object:
        if folder := vars(cls).get("source_folder"):
            return _folder_digest(folder)
        lazy = _attributes_set(cls, by_init=False)
        members = [
            [name, self.describe(member, is_constant=name.isupper())]
            for name, member in sorted(vars(cls).items())
            if name not in lazy
            and (not name.startswith("__") or isinstance(member, (FunctionType, staticmethod)))
        ]
        return [[self.describe(base) for base in cls.__bases__], members]

    def _function(self, function: FunctionType) -> object:
        code = function.__code__
        namespace = function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for opname, name in _modifications(code):
            if opname.endswith("GLOBAL") and not isinstance(namespace.get(name), ModuleType):
                self._modified.add((id(namespace), name))
            elif name in cells:
                self._modified.add(id(cells[name]))

        values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for cell in cells.values():
            with suppress(ValueError):  # the variable has no value yet
                if id(cell) not in self._modified:
                    values.append(cell.cell_contents)
        values += _late_imports(function)
        attributes = _names(code, "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
        return [
            _bytecode_digest(code),
            [self._variable(value, attributes, is_constant=False) for value in values],
            self._globals(namespace, _names(code, "LOAD_GLOBAL"), attributes),
        ]

    def _globals(self, namespace: dict[str, Any], names: set[str], attributes: set[str]) -> object:
        return [
            [name, self._variable(namespace[name], attributes - {name}, is_constant=True)]
            for name in sorted(names & namespace.keys())
            if not name.startswith("__") and (id(namespace), name) not in self._modified
        ]

    def _variable(self, value: object, attributes: set[str], is_constant: bool) -> object:
        """Of a module, only the `attributes` that the function mentions count."""
        if isinstance(value, ModuleType) and _is_user_code(value):
            return self._globals(vars(value), attributes, attributes)
        return self.describe(value, is_constant)


@cache
def _folder_digest(folder: Path) -> str:
    return digest([file.read_text(encoding="utf-8") for file in sorted(folder.rglob("*.py"))])


@cache
def _bytecode_digest(code: CodeType) -> str:
    walk = _Walk(set())
    # Constants go by value, since a docstring shifts their indices.
    steps = [
        [step.opcode, walk.describe(code.co_consts[step.arg or 0], is_constant=True)]
        if step.opcode in dis.hasconst
        else [step.opcode, step.arg]
        for step in _instructions(code)
    ]
    return digest([steps, code.co_names, code.co_exceptiontable.hex()])


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if type(value) is tuple else isinstance(value, _PLAIN)


def _wrapped_parts(value: Any) -> list[object]:
    """What a method, a property, a partial or a library's decorator holds."""
    if isinstance(value, partial):
        keywords = [part for pair in sorted(value.keywords.items()) for part in pair]
        return [value.func, *value.args, *keywords]
    if isinstance(value, _WRAPPERS):
        return [getattr(value, name) for name in _WRAPPER_ATTRIBUTES if hasattr(value, name)]
    # Statically, since a lazy object may run any code, or raise, when it is asked for an attribute.
    wrapped = getattr_static(value, "__wrapped__", None)
    return [] if wrapped is None else [wrapped]


def _is_user_code(definition: FunctionType | type | ModuleType) -> bool:
    if isinstance(definition, FunctionType):
        return _is_user_file(definition.__code__.co_filename)
    module = sys.modules.get(definition.__module__) if isinstance(definition, type) else definition
    if module is None or module.__name__ == "__main__":
        return True
    file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return file is not None and _is_user_file(file)


@cache
def _is_user_file(file: str) -> bool:
    """The innermost folder decides: the project may lie in site-packages, or hold a `.venv`."""
    for folder in Path(file).parents:
        if folder == _PROJECT:
            return True
        if folder == _STANDARD_LIBRARY or folder.name in ("site-packages", "dist-packages"):
            return False
    return not file.startswith("<frozen")


def _late_imports(function: FunctionType) -> Iterator[ModuleType]:
    """Imports the user's modules that a function imports in its body. Libraries stay unloaded."""
    if not _names(function.__code__, "IMPORT_NAME"):
        return
    steps = [step for step in _all_instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (level.argval or _is_user_package(step.argval)):
            with suppress(ImportError):  # it needs a missing extra, so it does not run either
                yield __import__(step.argval, function.__globals__, {}, names.argval, level.argval)


def _is_user_package(module_name: str) -> bool:
    spec = find_spec(module_name.partition(".")[0])
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    return any(_is_user_file(str(place)) for place in places)


@cache
def _modifications(code: CodeType) -> list[tuple[str, str]]:
    """The instruction and the name of each outer variable in `x = `, `x[i] = ` or `x.append()`."""
    steps = _all_instructions(code)
    # An assignment to `x[i]` starts at the same place in the source as its `x` does.
    item_stores = {_start(step) for step in steps if step.opname in ("STORE_SUBSCR", "STORE_SLICE")}
    modifications = []
    for step, following in pairwise(steps):
        is_mutated = step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and (
            _start(step) in item_stores
            or (following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _MUTATORS)
        )
        if is_mutated or step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            modifications.append((step.opname, step.argval))
    return modifications


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _attributes_set(cls: type, by_init: bool) -> set[str]:
    """The attributes that a user's class assigns in `__init__`, or else in its other methods."""
    return {
        attribute
        for base in filter(_is_user_code, cls.__mro__)
        for name, member in vars(base).items()
        for method in _wrapped_parts(member) or [member]
        if isinstance(method, FunctionType) and (name == "__init__") == by_init
        for attribute in _names(method.__code__, "STORE_ATTR")
    }


@cache
def _names(code: CodeType, *opnames: str) -> set[str]:
    return {step.argval for step in _all_instructions(code) if step.opname in opnames}


def _all_instructions(code: CodeType) -> list[dis.Instruction]:
    """Includes those of inner functions and comprehensions."""
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return _instructions(code) + [step for child in inner for step in _all_instructions(child)]


@cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))
