"""Long sums in half precision, whose rounding is larger than a term."""

import numpy as np
import pytest

from tunefleet import CKernel, KernelError, Tensor, time_evaluator
from tunefleet.measure.workload import Workload

# Portable halves: every partial sum is cut to the dtype's bits, which errs more than rounding does.
SOURCE = """
#include <string.h>
static float up(unsigned short h) {
  unsigned bits = BRAIN ? h << 16 : (h & 0x8000u) << 16 | (h & 0x7fffu) << 13;
  float f;
  memcpy(&f, &bits, 4);
  return BRAIN ? f : f * 0x1p112f;
}
static unsigned short down(float f) {
  unsigned bits;
  if (!BRAIN) f *= 0x1p-112f;
  memcpy(&bits, &f, 4);
  return BRAIN ? bits >> 16 : (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
}
void f(const unsigned short *a, const unsigned short *b, unsigned short *c) {
  for (int i = 0; i < 24; i++)
    for (int j = 0; j < 24; j++) {
      unsigned short sum = 0;
      for (int k = 0; k < TERMS; k++) sum = down(up(sum) + up(a[i * K + k]) * up(b[j * K + k]));
      c[i * 24 + j] = sum;
    }
}"""


def product(a, b):
    return a.astype("float32") @ b.astype("float32").T


def matmul(dtype, k, terms=None, reference=product, **options):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    return CKernel(
        SOURCE,
        "f",
        defines={"K": k, "TERMS": terms or k, "BRAIN": int(dtype == "bfloat16")},
        inputs=[Tensor((24, k), dtype), Tensor((24, k), dtype)],
        outputs=[Tensor((24, 24), dtype)],
        reference=reference,
        **options,
    )


@pytest.mark.parametrize(
    ("dtype", "k"), [("float16", 512), ("float16", 4096), ("bfloat16", 128), ("bfloat16", 1024)]
)
def test_one_missing_term_is_caught(dtype, k):
    assert time_evaluator(matmul(dtype, k), repeat=1)().min > 0
    with pytest.raises(KernelError, match=r"(?s)wrong_result.*give it an rtol="):
        time_evaluator(matmul(dtype, k, k - 1), repeat=1)()


@pytest.mark.parametrize(
    "kernel",
    [
        matmul("float16", 32),
        matmul("float16", 4096, rtol=0.05),
        matmul("float16", 4096, reference=lambda a, b: product(a, b) / 3),
    ],
    ids=["a short sum", "a tolerance of the user's", "results with fractions"],
)
def test_other_kernels_keep_their_inputs(kernel):
    workload = Workload(kernel)
    workload.run_reference()
    value = workload.operands[0].value
    assert (value != np.trunc(value)).any()
    assert workload.tolerances[0].rtol > 0
