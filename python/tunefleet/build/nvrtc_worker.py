"""A process that calls NVRTC. It imports nothing of tunefleet, so that it starts at once."""

import ctypes
import functools
import math
import os
import pickle
import signal
import sys
from typing import Any


@functools.cache
def _open(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    folder = os.path.dirname(path)
    for name in os.listdir(folder) if folder else ():
        if name.startswith("libnvrtc-builtins.so."):  # NVRTC asks for it by name alone.
            ctypes.CDLL(os.path.join(folder, name))
    return library


def inspect(path: str) -> tuple[tuple[int, int], tuple[int, ...]] | str:
    """The library's version and the architectures that it knows, or what is wrong with it."""
    major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    try:
        nvrtc = _open(path)
        nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    except (OSError, AttributeError) as error:
        return str(error)
    architectures = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(architectures)
    return (major.value, minor.value), tuple(architectures)


def _fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return buffer.raw


def build(path: str, source: bytes, entry: str, options: list[str]) -> tuple[bytes, str] | str:
    """Machine code, or PTX for a virtual architecture, and the entry's symbol; or the errors."""
    nvrtc = _open(path)
    program, symbol = ctypes.c_void_p(), ctypes.c_char_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel", 0, None, None)
    try:
        nvrtc.nvrtcAddNameExpression(program, entry.encode())
        words = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        if result := nvrtc.nvrtcCompileProgram(program, len(options), words):
            log = _fetch(nvrtc, program, "ProgramLog").rstrip(b"\0")
            return (log or nvrtc.nvrtcGetErrorString(result)).decode(errors="replace")
        nvrtc.nvrtcGetLoweredName(program, entry.encode(), ctypes.byref(symbol))
        code = _fetch(nvrtc, program, "CUBIN") or _fetch(nvrtc, program, "PTX")
        return code, (symbol.value or b"").decode()
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    reply: Any = None
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            (function, *arguments), timeout = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        signal.alarm(math.ceil(min(timeout, 1e8)) + 1)  # Ends a hang if the tuner has died.
        reply = globals()[function](*arguments)
        signal.alarm(0)


if __name__ == "__main__":
    main()
