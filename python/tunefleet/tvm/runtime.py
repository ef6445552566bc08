"""Which of TVM's modules need its runtime library."""

from tunefleet.build.recipe import BY_STOCK_CALLS

_SIGNS = (b"__TVMBackendGetFuncFromEnv", b"__TVMFFIEnvModLookupFromImports")


def launch_for(binary: bytes, kind: str) -> bytes:
    """An artifact's `launch` for a module that TVM compiled for that kind of device."""
    return BY_STOCK_CALLS if kind != "cpu" or any(sign in binary for sign in _SIGNS) else b""
