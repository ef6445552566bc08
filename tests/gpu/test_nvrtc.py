"""Building CUDA source, which needs no GPU."""

import pickle
import struct

import numpy as np
import pytest

from support.gpus import real_nvrtc
from tunefleet import CudaKernel, Tensor
from tunefleet.board import Board, Device
from tunefleet.build import nvrtc
from tunefleet.errors import BuildError, SetupError

EM_CUDA = 190
E_FLAGS = slice(48, 50)  # Of the ELF header. Which byte has the architecture depends on NVRTC.
COPY = "__global__ void copy(const float *__restrict__ in, int n, float *out) { *out = in[n]; }"


@pytest.fixture(autouse=True)
def needs_nvrtc():
    real_nvrtc()


def recipe(source=COPY, entry="copy", arch="sm_86", **keywords):
    keywords = {"grid": 1, "block": 1, "inputs": [Tensor(4), 3], "outputs": [Tensor(4)], **keywords}
    device = Device("cuda", limits={"arch": arch, "driver": "13.9"})
    return CudaKernel(source, entry, **keywords).recipe(Board(), device)


def test_code_is_built_for_the_gpus_architecture():
    ampere, turing = (recipe(arch=arch).build(60) for arch in ("sm_86", "sm_75"))
    assert struct.unpack_from("<H", ampere.binary, 18) == (EM_CUDA,)
    assert ampere.entry == "_Z4copyPKfiPf"
    assert 86 in ampere.binary[E_FLAGS] and 75 in turing.binary[E_FLAGS]


def test_a_gpu_newer_than_nvrtc_gets_ptx():
    assert b".entry _Z4copyPKfiPf" in recipe(arch="sm_990").build(60).binary


def test_an_entry_may_be_a_template_and_use_cudas_headers():
    source = """
        #include <cuda_fp16.h>
        template <class U, int N> __global__ void fill(U *out) { out[N] = T(1); }"""
    arguments = {"inputs": [], "outputs": [Tensor(4, "float16")], "defines": {"T": "__float2half"}}
    assert recipe(source, "fill<__half, 2>", **arguments).build(60).entry.startswith("_Z4fill")


def test_an_error_names_the_users_file_and_line(tmp_path):
    (tmp_path / "fine.h").write_text("#pragma once\n\n\nenum { FINE };\n")
    (tmp_path / "bad.cu").write_text(f'#include "fine.h"\n{COPY}\n__device__ int x = oops;\n')
    with pytest.raises(BuildError, match=r"bad.cu\(3\): error.*oops"):
        recipe(tmp_path / "bad.cu", defines={"A": 1}).build(60)


@pytest.mark.parametrize(
    "inputs", [[Tensor(4)], [Tensor(4), 3.0], [Tensor(4), np.int64(3)], [3, 3]]
)
def test_arguments_that_do_not_fit_the_entry_fail_the_build(inputs):
    with pytest.raises(BuildError, match="copy must take"):
        recipe(inputs=inputs).build(60)


def test_a_slow_build_is_killed_and_the_next_one_works():
    doubling = "\n".join(f"#define X{i} X{i + 1} X{i + 1}" for i in range(26))
    slow = f"{doubling}\n#define X26 x = x * x + 1;\n__device__ float f(float x) {{ X0 return x; }}"
    with pytest.raises(BuildError) as caught:
        recipe(slow + COPY).build(0.2)
    assert caught.value.timed_out
    assert recipe().build(60).binary


def test_launches_share_their_code_and_an_edited_header_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNEFLEET_CACHE_DIR", str(tmp_path))
    header = tmp_path / "size.h"
    header.write_text("#define SIZE 1\n")
    keywords = {"source": f"#include <size.h>\n{COPY}", "flags": f"-I {tmp_path} --use_fast_math"}
    first = recipe(**keywords)
    assert first.cached() is None
    first.remember(built := first.build(60))
    other = recipe(**keywords, block=2).cached()
    assert (other.binary, other.entry) == (built.binary, built.entry)
    assert other.key != built.key and other.launch != built.launch
    header.write_text("#define SIZE 2\n")
    assert recipe(**keywords).cached() is None


def test_a_recipe_can_be_built_on_another_machine():
    sent = pickle.loads(pickle.dumps(recipe().portable(60)))
    assert sent.build(60).key == recipe().key()


def test_a_gpu_too_old_for_this_nvrtc_names_the_package_for_it(monkeypatch):
    if 35 in real_nvrtc().architectures:
        pytest.skip("needs NVRTC 12 or newer")
    monkeypatch.setenv("TUNEFLEET_NVRTC_LIBRARY", real_nvrtc().path)
    with pytest.raises(SetupError, match=r"tunefleet\[cuda11\]"):
        nvrtc.find("sm_35", "11.4")
    with pytest.raises(SetupError, match="a driver for CUDA 11 or newer"):
        nvrtc.find("sm_53", "10.2")


@pytest.mark.parametrize(("flags", "year"), [("", 2017), ("-std=c++14", 2014)])
def test_the_dialect_does_not_depend_on_the_version_of_nvrtc(flags, year):
    made = recipe(f'static_assert(__cplusplus / 100 == {year}, "");\n{COPY}', flags=flags)
    assert sum("-std" in option for option in made._options()) == 1
    assert made.build(60).binary


def test_a_missing_header_says_where_to_get_it():
    with pytest.raises(BuildError, match="cuda/std/cstdint"):
        recipe(f"#include <stdint.h>\n{COPY}").build(60)
    with pytest.raises(SetupError, match=r"pip install 'tunefleet\[cuda"):
        recipe(f"#include <crt/absent.h>\n{COPY}").build(60)


def test_headers_are_found_in_both_layouts_of_nvidias_wheels(tmp_path):
    old = [tmp_path / f"cuda_{part}" / "include" for part in ("runtime", "nvcc", "cccl")]
    new = [tmp_path / "cu13" / "include", tmp_path / "cu13" / "include" / "cccl"]
    for folder in old + new:
        folder.mkdir(parents=True)
    (new[0] / "cuda_fp16.h").touch()
    for home, folders in [("cuda_nvrtc", old), ("cu13", new)]:
        library = tmp_path / home / "lib" / "libnvrtc.so"
        assert nvrtc.Nvrtc(str(library), (0, 0), ()).include_dirs == folders
