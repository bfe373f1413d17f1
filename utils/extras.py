"""Heavy packages that only some commands need."""

import importlib.util
import shlex
import sys

from utils.errors import UserError

_MODULES = {
    "praat-parselmouth": "parselmouth",
    "pyopenjtalk-plus": "pyopenjtalk",
    "jieba-py": "jieba",
}


def require(feature: str, *packages: str) -> None:
    """Fail before any work is done, with the command that installs what `feature` lacks."""
    modules = {name: _MODULES.get(name, name.replace("-", "_")) for name in packages}
    missing = [name for name in packages if not importlib.util.find_spec(modules[name])]
    if missing:
        command = shlex.join([sys.executable, "-m", "pip", "install", *missing])
        raise UserError(f"{feature} needs {' and '.join(missing)}. Install with:\n  {command}")
