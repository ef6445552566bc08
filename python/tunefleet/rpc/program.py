"""The server that this installation carries, and what it needs to be started."""

import importlib.util
import os
from pathlib import Path

from tunefleet.errors import SetupError

SERVER = Path(__file__).parents[1] / "bin" / "tunefleet-server"

_VARIABLE = "TUNEFLEET_TVM_RUNTIME"
_LIBRARY = "libtvm_runtime.so"


def server_environment() -> dict[str, str]:
    """Ours, with TVM's runtime library named. The user's own choice, even an empty one, stands."""
    library = None if _VARIABLE in os.environ else _find_tvm_runtime()
    return {**os.environ, _VARIABLE: str(library)} if library else dict(os.environ)


def cannot_start(error: OSError) -> SetupError:
    return SetupError(f"cannot start {SERVER}: {error.strerror}.\nFix: reinstall tunefleet")


def _find_tvm_runtime() -> Path | None:
    """That of the TVM that this Python would import: from a wheel, or a source build."""
    folders = [Path(part) for part in os.environ.get("TVM_LIBRARY_PATH", "").split(":") if part]
    try:
        spec = importlib.util.find_spec("tvm")
    except ValueError:
        spec = None
    if spec and spec.origin:
        package = Path(spec.origin).parent
        build = package.parent.parent / "build"
        folders += [package / "lib", package, build / "lib", build]
    return next((folder / _LIBRARY for folder in folders if (folder / _LIBRARY).is_file()), None)
