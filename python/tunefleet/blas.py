"""Keeps NumPy's BLAS from using more than one thread."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> Any:
    """A context in which BLAS, and any OpenMP library, has one thread.

    Its threads spin for a while after each call, which would disturb local timings. They also wait
    for each other at every small product: with the cores busy, that took ResNet's first layer from
    5 ms to 330.
    """
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
