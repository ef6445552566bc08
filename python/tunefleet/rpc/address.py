"""Network addresses: parsing, printing and dialling."""

import errno
import numbers
import os
import socket
import time

from tunefleet.errors import UsageError

DEFAULT_TRACKER_PORT = 9190


def split_address(text: str, default_port: int = DEFAULT_TRACKER_PORT) -> tuple[str, int]:
    """Takes HOST, HOST:PORT, [IPV6]:PORT or a bare IPv6 address."""
    host, port = text, str(default_port)
    if text.startswith("["):
        host, _, rest = text[1:].partition("]")
        port = rest.removeprefix(":") if rest else port
    elif text.count(":") == 1:
        host, port = text.split(":")
    # The resolver would read a bare number as an IPv4 address.
    if not host or "/" in host or (host.isdigit() and host != "0"):
        raise UsageError(f"an address is HOST:PORT or [IPV6]:PORT, such as lab:9190, not {text!r}")
    if not (port.isascii() and port.isdigit() and 0 < int(port[:9]) < 65536):
        raise UsageError(
            f"an address is HOST:PORT or [IPV6]:PORT with a port from 1 to 65535, "
            f"not host {host!r} and port {port!r}"
        )
    return host, int(port)


def join_address(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def tracker_address(host: str | None = None, port: int | str | None = None) -> tuple[str, int]:
    """Fills what is left out from TVM_TRACKER_HOST and TVM_TRACKER_PORT, else 127.0.0.1:9190."""
    if port is None:
        port = os.environ.get("TVM_TRACKER_PORT") or DEFAULT_TRACKER_PORT
    _, number = split_address(f"tracker:{port}")
    return split_address(host or os.environ.get("TVM_TRACKER_HOST") or "127.0.0.1", number)


def is_loopback(host: str) -> bool:
    return host.startswith("127.") or host in ("::1", "localhost")


def check_seconds(**limits: object) -> None:
    for name, seconds in limits.items():
        if seconds is not None and not (isinstance(seconds, numbers.Real) and float(seconds) >= 0):
            raise UsageError(f"{name}= must be a number of seconds from 0 up, not {seconds!r}")


def dial(host: str, port: int, timeout: float) -> socket.socket:
    """Tries each of the host's addresses, sharing `timeout` among them. Raises OSError."""
    try:
        # As bytes, a plain name skips the import of the IDNA codec.
        name = host.encode() if host.isascii() else host
        found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
    except UnicodeError as error:
        raise OSError("that is not a host name") from error
    deadline = time.monotonic() + timeout
    for left in range(len(found), 0, -1):
        family, kind, protocol, _, address = found[-left]
        try:
            link = socket.socket(family, kind, protocol)
        except OSError:
            if left == 1:
                raise
            continue
        try:
            link.settimeout(max(deadline - time.monotonic(), 0.01) / left)
            link.connect(address)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.settimeout(None)
            return link
        except BaseException as error:
            link.close()
            if left == 1 or not isinstance(error, OSError):
                raise
    raise OSError("the name has no address")


def fix_for_dial(error: OSError, port: int, otherwise: str) -> str:
    """A machine with nothing on the port refuses at once, so silence has other causes."""
    if isinstance(error, socket.gaierror):
        return "check the name's spelling, or give the address"
    if isinstance(error, TimeoutError) or error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
        return f"check the address, that the machine is up, and that no firewall blocks port {port}"
    return otherwise


def describe_failure(error: BaseException) -> str:
    """Why a connection failed, in a few words."""
    if isinstance(error, socket.gaierror):
        return f"the name does not resolve ({error.strerror})"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, EOFError):
        return "it hung up"
    return "no answer in time" if "Timeout" in type(error).__name__ else str(error)
