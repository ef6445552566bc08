"""The data that a task's candidates run on, and the results that they must give."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunefleet import _core, blas
from tunefleet.errors import UsageError
from tunefleet.kernels.arguments import Scalar
from tunefleet.kernels.base import Kernel
from tunefleet.measure import exact, tolerance
from tunefleet.measure.operand import Operand
from tunefleet.rpc.arrays import layout_of, raw

_FEW_OUTPUTS = 16  # Fewer than this may all be near zero by chance, and so give no scale.
_MORE_DRAWS = 4
_OUTLIER = 8  # Large enough to show in a long sum of exponentials.


class Workload:
    """`operands` follows the kernel's arguments, with None for each pure output.

    `expected` and `tolerances` follow its outputs, and are empty until the results are known.
    A `model` is another workload, whose results this one must give too.
    """

    def __init__(self, kernel: Kernel, operands: Sequence[Operand | None] | None = None) -> None:
        self.kernel = kernel
        self.operands = list(_operands(kernel) if operands is None else operands)
        self.expected: list[Operand] = []
        self.tolerances: list[tolerance.Tolerance] = []
        self.model: Workload | None = None
        self.doubt = ""  # Why a result that differs from the reference may yet be right.
        self._reaches = [0] * len(kernel.outputs)

    def run_reference(self) -> None:
        """Expects what the kernel's reference gives, if it has one."""
        kernel = self.kernel
        if kernel.reference is None:
            return
        draws = [_run_reference(kernel, self.operands)]
        if all(np.isnan(result).all() for result in draws[0]):
            raise UsageError(
                "the reference gives only NaN, which checks nothing. Inputs are random, "
                "from -1 to 1; give your own with Tensor(shape, dtype, value=...)"
            )
        self.doubt = _doubt(kernel, draws[0])
        is_random = any(each and each.seed for each in self.operands)
        if is_random and any(output.size < _FEW_OUTPUTS for output in kernel.outputs):
            for draw in range(1, 1 + _MORE_DRAWS):
                others = [each and each.redrawn(draw) for each in self.operands]
                draws.append(_run_reference(kernel, others))
        self._reaches = self._probe(draws[0])
        self.expect(*draws)
        if is_random and any(map(self._hides_terms, range(len(kernel.outputs)))):
            self._make_exact()

    def _hides_terms(self, at: int) -> bool:
        output = self.kernel.outputs[at]
        return tolerance.hides_terms(self.kernel, output, self.tolerances[at], self._reaches[at])

    def _make_exact(self) -> None:
        try:
            found = exact.find(self.kernel, self.operands, partial(_run_reference, self.kernel))
        except UsageError:  # The reference may refuse zeros.
            return
        if found:
            self.operands, self.doubt = list(found[0]), exact.NOTE
            self.expect(found[1])
            self.tolerances = [exact.TOLERANCE if own.atol else own for own in self.tolerances]

    def _probe(self, results: Sequence[NDArray[Any]]) -> list[int]:
        """For each output, how many elements change with one of each input of its shape; or 0."""
        outputs = self.kernel.outputs
        shapes = {each.shape for each in outputs if tolerance.is_ambiguous(self.kernel, each)}
        operands, probed = list(self.operands), set()
        for at, each in enumerate(operands):
            if each and each.tensor.shape in shapes and each.tensor.dtype.kind not in "iub":
                value = np.array(each.value, order="C")
                value.flat[value.size // 2] += _OUTLIER
                operands[at] = Operand(each.tensor, value)
                probed.add(value.shape)
        try:
            others = _run_reference(self.kernel, operands) if probed else results
        except UsageError:  # It may refuse the outlier.
            return self._reaches
        return [
            int(np.count_nonzero((a != b) & (a == a))) if a.shape in probed else 0
            for a, b in zip(results, others, strict=True)
        ]

    def expect(self, *draws: Sequence[NDArray[Any]]) -> None:
        """The first draw holds the outputs for our operands; any others only show their scale."""
        self.expected, self.tolerances = [], []
        for output, reach, *results in zip(self.kernel.outputs, self._reaches, *draws, strict=True):
            with np.errstate(all="ignore"):
                value = np.array(results[0], order="C").astype(output.dtype, copy=False)
            self.expected.append(Operand(output, value))
            self.tolerances.append(tolerance.fit(self.kernel, output, results, reach))

    def follow_model(self) -> None:
        if self.model and self.model.expected:
            self.expected, self.tolerances = self.model.expected, self.model.tolerances

    @property
    def needs_vote(self) -> bool:
        """Whether results must be compared with each other, as the right one is not known."""
        return bool(self.kernel.outputs and self.kernel.is_comparable and not self.expected)

    def mistake(self, outputs: Sequence[NDArray[Any]]) -> str | None:
        """What is wrong with `outputs`, by the comparison that a device makes."""
        for at, (tensor, got) in enumerate(zip(self.kernel.outputs, outputs, strict=True)):
            want = raw(self.expected[at].value) if self.expected else None
            limits = self.tolerances[at] if self.expected else (0.0, 0.0)
            if message := _core.compare(raw(got), layout_of(tensor), want, *limits):
                return f"outputs[{at}] {message}"
        return None

    @cached_property
    def digest(self) -> str:
        """Changes with the inputs, the reference's results and the tolerance."""
        kernel = self.kernel
        digest = hashlib.sha256(repr((kernel.rtol, kernel.atol)).encode())
        for tensor, operand in zip(kernel.arguments, self.operands, strict=True):
            digest.update(repr((tensor.shape, tensor.dtype_name, operand is None)).encode())
            if operand and operand.seed is None:
                digest.update(raw(operand.value).data)
        for operand in self.expected if kernel.reference else ():
            digest.update(raw(operand.value).data)
        return digest.hexdigest()[:16]


def _operands(kernel: Kernel) -> list[Operand | None]:
    return [
        Operand(tensor, tensor.value, seed=at + 1)
        if at < len(kernel.inputs) or tensor.inout
        else None
        for at, tensor in enumerate(kernel.arguments)
    ]


def _run_reference(kernel: Kernel, operands: Sequence[Operand | None]) -> list[NDArray[Any]]:
    assert kernel.reference
    values = [
        each.value[()] if isinstance(each.tensor, Scalar) else np.array(each.value, order="C")
        for each in operands
        if each
    ]
    try:
        # One thread gives the same bits every time, and leaves none spinning during the trials.
        with blas.one_thread(), np.errstate(all="ignore"):
            returned = kernel.reference(*values)
    except Exception as error:
        raise UsageError(
            f"the reference raised {error!r}. It is called with {len(values)} values: "
            "the inputs, then any in-out outputs"
        ) from error
    count = len(kernel.outputs)
    is_several = isinstance(returned, tuple | list) and (count > 1 or isinstance(returned, tuple))
    results = [np.asarray(each) for each in (returned if is_several else [returned])]
    if returned is None or len(results) != count:
        found = "nothing" if returned is None else f"{len(results)} results"
        raise UsageError(f"the reference returned {found}, but the kernel has {count} outputs")
    for at, (result, output) in enumerate(zip(results, kernel.outputs, strict=True)):
        if result.squeeze().shape != tuple(size for size in output.shape if size != 1):
            raise UsageError(f"the reference gives shape {result.shape} for {output!r}")
        if result.dtype.kind in "OUSc":
            raise UsageError(f"the reference gives dtype {result.dtype} for {output!r}")
        results[at] = result.reshape(output.shape)
    return results


def _doubt(kernel: Kernel, results: Sequence[NDArray[Any]]) -> str:
    for result, output in zip(results, kernel.outputs, strict=True):
        ours, theirs = output.dtype, result.dtype
        if theirs.kind in "iu" and theirs.itemsize < ours.itemsize:
            return (
                f"The reference computes in {theirs}, and may overflow: "
                f'convert its arguments with .astype("{ours}")'
            )
        if theirs.kind == "f" and ours.kind in "iu" and (result != np.trunc(result)).any():
            return f"The reference gives fractions, which are cut off to make {ours}"
    return ""
