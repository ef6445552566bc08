"""Chooses between our own measure call and TVM's stock calls."""

from collections import deque

from tunefleet.build.recipe import BY_STOCK_CALLS
from tunefleet.measure.bench import Bench, NativeBench
from tunefleet.measure.pool import Job, Measurement
from tunefleet.measure.stock import StockBench
from tunefleet.rpc.session import Session


def bench_for(session: Session, kind: str, index: int = 0) -> Bench:
    """Raises DeviceUnavailable if the board has no such device."""
    is_native = session.is_ours and kind in ("cpu", "opencl", "cuda", "vta")
    return (ForwardingBench if is_native else StockBench)(session, kind, index)


class ForwardingBench(NativeBench):
    """On our own server, a module that needs TVM's runtime goes by the stock calls."""

    def __init__(self, session: Session, kind: str, index: int = 0) -> None:
        super().__init__(session, kind, index)
        self._stock: StockBench | None = None
        self._is_stock: deque[bool] = deque()

    def submit(self, job: Job) -> None:
        self._is_stock.append(job.artifact.launch == BY_STOCK_CALLS)
        if not self._is_stock[-1]:
            return super().submit(job)
        self._stock = self._stock or StockBench(
            self.session, self.device.kind, self.device.index, self.device
        )
        return self._stock.submit(job)

    def take(self) -> Measurement:
        return self._stock.take() if self._is_stock.popleft() and self._stock else super().take()
