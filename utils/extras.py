"""Heavy packages that only some commands need."""

import importlib.util
import shlex
import sys

from utils.errors import UserError


def require(feature: str, *packages: str) -> None:
    """Fail before any work is done, with the command that installs what `feature` lacks."""
    missing = [name for name in packages if not importlib.util.find_spec(name.replace("-", "_"))]
    if missing:
        command = shlex.join([sys.executable, "-m", "pip", "install", *missing])
        raise UserError(f"{feature} needs {' and '.join(missing)}. Install with:\n  {command}")
