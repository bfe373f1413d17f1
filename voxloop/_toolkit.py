"""Imports the toolkit's packages without taking their names from the program.

The toolkit's modules say `from utils import ...`, so that researchers can copy and edit them, and
many programs have a `utils` or a `data` of their own. So the modules are loaded under a private
name, each with an `__import__` that leads those statements there.
"""

import builtins
import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

_PACKAGES = ("data", "inference", "models", "utils")
_PRIVATE_NAME = "_voxloop_toolkit"
_HERE = Path(__file__).resolve().parent
# A wheel has the toolkit within this package, and a checkout has it around this package.
_ROOT = _HERE / "toolkit" if (_HERE / "toolkit").is_dir() else _HERE.parent


class VoxloopError(Exception):
    """A mistake that the caller can mend. Its message names the cause and the remedy."""


def toolkit(name: str) -> Any:
    """The toolkit's module of this name, such as `inference.any_voice`."""
    return importlib.import_module(_prefix() + name)


def run_command() -> None:
    """The `voxloop` command, also of a checkout that was installed with `pip install -e`."""
    spec = spec_from_file_location("launcher", _ROOT / "launcher.py")
    assert spec is not None
    assert spec.loader is not None
    launcher = module_from_spec(spec)
    spec.loader.exec_module(launcher)
    launcher.main()


@contextmanager
def as_a_library() -> Iterator[None]:
    """Within the block, the toolkit prints nothing, and its refusals are `VoxloopError`s."""
    user_error = toolkit("utils.errors").UserError
    try:
        with toolkit("utils.console").messages_to("python"):
            yield
    except user_error as error:
        raise VoxloopError(error.message) from None


@cache
def _prefix() -> str:
    """Empty if the program uses the toolkit's packages itself, as a script in a checkout does.

    A second copy would then share espeak-ng with the first, and change its language unnoticed.
    """
    if all(map(_is_ours, _PACKAGES)):
        return ""
    spec = ModuleSpec(_PRIVATE_NAME, None, is_package=True)
    spec.submodule_search_locations = [str(_ROOT)]
    sys.modules[_PRIVATE_NAME] = module_from_spec(spec)
    sys.meta_path.insert(0, _Finder())
    return f"{_PRIVATE_NAME}."


def _is_ours(package: str) -> bool:
    if package in sys.modules:
        file = getattr(sys.modules[package], "__file__", None)
    else:
        spec = PathFinder.find_spec(package)
        file = spec and spec.origin
    return bool(file) and Path(str(file)).resolve().parent == _ROOT / package


def _private_import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    package = name.partition(".")[0]
    if level > 0 or package not in _PACKAGES:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{_PRIVATE_NAME}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{_PRIVATE_NAME}.{package}"]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _private_import}
        super().exec_module(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{_PRIVATE_NAME}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec
