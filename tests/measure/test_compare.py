"""The comparison's fast look at whole blocks agrees with NumPy's arithmetic."""

import numpy as np
import pytest

from tunefleet import Tensor, _core
from tunefleet.rpc.arrays import layout_of, raw


def compare(got, want, rtol, atol):
    return _core.compare(raw(got), layout_of(Tensor(got.size, got.dtype)), raw(want), rtol, atol)


@pytest.mark.parametrize("atol", [2.0**-24, 1.5 * 2.0**-24, 2.0**-13, 0.75, 31, 1e9])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_half_is_read_rightly(dtype, atol):
    if dtype == "bfloat16":
        dtype = pytest.importorskip("ml_dtypes").bfloat16
    bits = np.arange(1 << 16).astype("uint16")
    want, got = bits.view(dtype), (bits + 1).view(dtype)
    with np.errstate(invalid="ignore"):
        a, b = got.astype("float64"), want.astype("float64")
        is_right = (np.abs(a - b) <= atol) | (np.isnan(a) & np.isnan(b) & (bits != 0xFFFE))
    assert f" {np.count_nonzero(~is_right)} of 65536 " in compare(got, want, 0.0, atol)


@pytest.mark.parametrize("bad", [0.51, np.inf, np.nan])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_one_wrong_element_among_close_ones_is_found(dtype, bad):
    want = np.full(4096, 0.5, dtype)
    got = np.nextafter(want, np.ones_like(want))
    assert compare(got, want, 1e-3, 1e-3) is None
    got[2049] = bad
    assert "[2049]" in compare(got, want, 1e-3, 1e-3)
