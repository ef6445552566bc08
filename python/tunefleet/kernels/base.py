"""What a template returns: code for one kind of device, and how to check it."""

import difflib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tunefleet.board import Board, Device
from tunefleet.build.export import Standalone
from tunefleet.build.recipe import Recipe
from tunefleet.errors import UsageError
from tunefleet.kernels.arguments import Scalar, Tensor

MAX_ARGUMENTS = 64


class Kernel(ABC):
    """Arguments are passed in order: `inputs`, then `outputs`.

    `reference` takes the inputs and any in-out outputs as NumPy values and returns the outputs.
    An element passes if |got - want| <= atol + rtol * |want|. Left out, both fit the dtype and
    the length of the reduction.
    """

    device: str  # The kind of device that runs it.
    is_comparable = True  # Whether all of a task's candidates must give the same result.

    def __init__(
        self,
        *,
        inputs: Sequence[Tensor | float] = (),
        outputs: Sequence[Tensor] = (),
        reference: Callable[..., Any] | None = None,
        flop: float = 0,
        rtol: float | None = None,
        atol: float | None = None,
        **unknown: object,
    ) -> None:
        for keyword in unknown:
            raise _unknown_keyword(type(self), keyword)
        for name, given in (("inputs", inputs), ("outputs", outputs)):
            if not isinstance(given, Iterable) or isinstance(given, np.ndarray | dict):
                raise UsageError(f"{name}= must be a list, even of one tensor")
        self.inputs = [_input(item) for item in inputs]
        self.outputs = list(outputs)
        self.reference = reference
        self.flop = flop
        self.rtol = rtol
        self.atol = atol
        for output in self.outputs:
            if not isinstance(output, Tensor) or isinstance(output, Scalar):
                raise UsageError(f"an output must be a tunefleet.Tensor, not {output!r}")
        if len(self.arguments) > MAX_ARGUMENTS:
            raise UsageError(f"a kernel takes up to {MAX_ARGUMENTS} arguments")
        if reference is not None and not callable(reference):
            raise UsageError("reference= must be a function from the inputs to the outputs")
        if reference is not None and not self.outputs:
            raise UsageError("reference= has nothing to check: list the kernel's outputs=")
        for name, number in (("flop", flop), ("rtol", rtol), ("atol", atol)):
            if not (number is None or (hasattr(number, "__float__") and 0 <= number < np.inf)):
                raise UsageError(f"{name}= must be finite and not negative, not {number!r}")

    @property
    def arguments(self) -> list[Tensor]:
        return self.inputs + self.outputs

    @property
    def named_arguments(self) -> dict[str, Tensor]:
        groups = ("input", self.inputs), ("output", self.outputs)
        return {f"{role}_{at}": each for role, group in groups for at, each in enumerate(group)}

    def standalone(self, board: Board, name: str) -> Standalone:
        """The files that `export` writes."""
        raise UsageError(f"C, OpenCL and CUDA can be exported, but not a {type(self).__name__}")

    @abstractmethod
    def recipe(self, board: Board, device: Device) -> Recipe:
        """How to build this kernel for `device`. It is cheap, and runs no compiler.

        Raises SetupError if nothing here can build for that board, and InvalidConfig if the
        kernel exceeds the device's limits.
        """


def _unknown_keyword(kind: type[Kernel], keyword: str) -> UsageError:
    constructors = (vars(each)["__init__"] for each in kind.__mro__ if "__init__" in vars(each))
    names = (
        parameter.name
        for constructor in constructors
        for parameter in list(inspect.signature(constructor).parameters.values())[1:]
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    )
    known = list(dict.fromkeys(names))
    close = difflib.get_close_matches(keyword, known, n=1)
    hint = f"did you mean {close[0]}=?" if close else f"it takes {', '.join(known)}"
    return UsageError(f"{kind.__name__} has no keyword {keyword}=; {hint}")


def _input(item: Any) -> Tensor:
    if isinstance(item, Tensor):
        if item.inout and item.value is None:
            raise UsageError("inputs are read-only; list a tensor with inout=True in outputs=")
        return item
    if isinstance(item, np.ndarray):
        return Tensor(item.shape, item.dtype, item)
    if isinstance(item, int | float | np.generic):
        return Scalar(item)  # type: ignore[arg-type]
    raise UsageError(f"an input must be a Tensor, a Scalar, an array or a number, not {item!r}")
