import ctypes
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.native import call, open_library
from tunefleet import time_evaluator
from tunefleet.build import precompiled
from tunefleet.build.cpu import host
from tunefleet.build.process import Workshop
from tunefleet.errors import BuildError, SetupError, UsageError
from tunefleet.kernels.arguments import Scalar, Tensor
from tunefleet.kernels.c import CKernel
from tunefleet.kernels.gpu import OpenCLKernel

COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]
each_compiler = pytest.mark.parametrize("compiler", COMPILERS)


def kernel(source, entry="f", **keywords):
    return CKernel(source, entry, outputs=[Tensor(1)], **keywords)


def build(source, **keywords):
    return kernel(source, **keywords).recipe(host()).build(60).binary


@each_compiler
def test_the_library_exports_the_entry_its_call_and_its_signature(compiler):
    source = "void f(const float *x, long n, double a, float *y) { *y = x[n] * a + K; }"
    inputs = [Tensor(3), Scalar(2), Scalar(0.5)]
    scale = kernel(source, inputs=inputs, defines={"K": 10}, compiler=compiler)
    binary = scale.recipe(host()).build(60).binary
    assert call(scale, [1, 2, 8], 2, 0.5, binary=binary) == 14
    library = open_library(binary)
    texts = [ctypes.string_at(library[f"tunefleet_{name}"]) for name in ("entry", "signature")]
    assert texts == [b"f", b"float32*12,int32,float32,float32*4"]
    assert library.f


@each_compiler
@pytest.mark.parametrize(
    ("source", "inputs", "says"),
    [
        ("void f(float *a, float *b) {}", [], "too few arguments"),
        ("void f(void) {}", [], "too many arguments"),
        ("void f(float *a, float *b) {}", [1], "int-conversion"),
        ("void f(long a, float *b) {}", [Tensor(1)], "int-conversion"),
        ("void g(float *a) {}", [], "undeclared"),
        ("void absent(void); void f(float *a) { absent(); }", [], "absent"),
        ("\n\nvoid f(float *a) { oops; }", [], r"(?m)^kernel\.c:3:"),
    ],
)
def test_a_faulty_candidate_is_a_build_error(compiler, source, inputs, says):
    with pytest.raises(BuildError, match=says):
        build(source, inputs=inputs, compiler=compiler)


def test_messages_name_the_users_file_and_line(tmp_path):
    path = tmp_path / "my kernel.c"
    path.write_bytes(b"\xef\xbb\xbf// one\r\nvoid f(float *a) { oops; }\r\n")
    with pytest.raises(BuildError, match=r"my kernel\.c:2:"):
        build(path)


def test_a_flood_of_warnings_does_not_hide_the_error():
    with pytest.raises(BuildError, match="the real one") as caught:
        build("#warning noise\n" * 500 + "#error the real one\n")
    assert len(str(caught.value)) < 5000


@pytest.mark.parametrize("entry", ["read", "exp", "div"])
def test_an_entry_may_be_named_like_a_libc_function(entry):
    assert call(kernel(f"void {entry}(float *y) {{ *y = 3; }}", entry)) == 3


@each_compiler
def test_libc_and_libm_are_linked_when_needed(compiler):
    source = "#include <math.h>\nvoid f(float x, float *y) { *y = expf(x); }"
    assert call(kernel(source, inputs=[1.0], compiler=compiler), 1) == pytest.approx(np.e)


def test_openmp_runs_threads():
    source = """void f(float *y) { int n = 0;
        #pragma omp parallel num_threads(3) reduction(+ : n)
        n++;
        *y = n; }"""
    assert call(kernel(source, flags=["-fopenmp"], compiler="gcc")) == 3


def test_fast_math_leaves_the_loading_process_alone():
    source = "#include <math.h>\nvoid f(float x, float *y) { *y = expf(x); }"
    call(kernel(source, inputs=[1.0], flags="-Ofast -ffast-math"), 1)
    assert np.float32(1e-38) / np.float32(100) > 0


@each_compiler
def test_an_unused_define_changes_no_byte(compiler):
    source = "#include <assert.h>\nvoid f(float *y) { assert(y); *y = A; }"
    one, same, other = (
        build(source, defines={"A": a, "B": b}, compiler=compiler)
        for a, b in [(1, 1), (1, 2), (2, 1)]
    )
    assert one == same != other


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86 intrinsics")
def test_precompiled_intrinsics_give_the_same_code_and_respect_macros():
    source = """#include <assert.h>
        #include <immintrin.h>
        void f(float *y) { _mm_store_ss(y, _mm_set1_ps(A)); assert(++*y); }"""
    binaries = {build(source, defines={"A": 1}, compiler="gcc") for _ in range(4)}
    assert precompiled._homes and len(binaries) == 1
    assert call(kernel(source, defines={"A": 5}, compiler="gcc")) == 6
    assert call(kernel(source, defines={"A": 5, "NDEBUG": 1}, compiler="gcc")) == 5


def test_a_library_of_the_users_is_linked_and_counts_in_the_key(tmp_path):
    source = "float g(void); void f(float *y) { *y = g(); }"
    user = kernel(source, flags=["-L", tmp_path], libraries=["g"])
    keys = set()
    for value in (4, 5):
        script = f"echo 'float g(void) {{ return {value}; }}' | cc -xc -c -o g.o -; ar r libg.a g.o"
        subprocess.run(script, shell=True, cwd=tmp_path, check=True, capture_output=True)
        assert call(user) == value
        keys.add(user.recipe(host()).key())
    assert len(keys) == 2


def test_defines_take_python_and_numpy_values():
    defines = {"A": True, "B": np.int64(2), "C": np.float32(0.5), "D(x)": "x * 4", "E": -np.inf}
    assert (
        call(kernel("void f(float *y) { *y = A + B + C + D(2) + 1 / E; }", defines=defines)) == 11.5
    )


@pytest.mark.parametrize(
    ("source", "keywords", "says"),
    [
        ("kernel.c", {}, "pass Path"),
        (Path("/no/such.c"), {}, "cannot read"),
        (b"", {}, "string or a Path"),
        ("", {"entry": "f()"}, "name of a C function"),
        ("", {"defines": {"A B": 1}}, "not the name of a macro"),
        ("", {"defines": {"A": [1]}}, "number or a string"),
        ("", {"flags": [3]}, "list of strings"),
        ("", {"flags": ["-I"]}, "needs a value"),
        ("", {"flags": ["O3"]}, "not a flag"),
    ],
)
def test_bad_arguments_are_named(source, keywords, says):
    with pytest.raises(UsageError, match=says):
        kernel(source, **keywords)


def test_a_missing_or_broken_compiler_is_a_setup_error(monkeypatch, tmp_path):
    with pytest.raises(SetupError, match=r"'no-such-cc'.*not found"):
        kernel("", compiler="no-such-cc").recipe(host())
    monkeypatch.setenv("CC", "false")
    with pytest.raises(SetupError, match="does not work"):
        kernel("").recipe(host())


@each_compiler
def test_each_library_that_a_kernel_calls_is_linked_by_the_shortest_way(compiler, monkeypatch):
    """The linker alone does for libc, and gives the versions that the compiler's link would."""
    commands, run = [], Workshop.run
    monkeypatch.setattr(Workshop, "run", lambda *given: commands.append(given[1]) or run(*given))
    source = "#include <math.h>\n#include <stdlib.h>\nvoid f(float *y) { *y = VALUE; }"
    for value, is_direct in [('atoi(getenv("?") ?: "7")', True), ("cbrt(atoi(N))", False)]:
        made = kernel(
            source, defines={"VALUE": value, "N": '"343"'}, flags="-fno-builtin", compiler=compiler
        )
        binary = made.recipe(host()).build(60).binary
        assert ("-Bsymbolic" in commands[-1]) == is_direct
        assert b"GLIBC_2" in binary and call(made, binary=binary) == 7


def test_a_latin_1_comment_is_no_obstacle(tmp_path):
    (tmp_path / "k.c").write_bytes(b"/* Gr\xf6\xdfe */ void f(float *y) { *y = sizeof '\xe9'; }")
    assert call(kernel(tmp_path / "k.c")) == 4


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: kernel("", define={}), r"CKernel has no keyword define=; did you mean defines=\?"),
        (lambda: kernel("", grid=1), "no keyword grid=; it takes source, entry, .*, atol$"),
        (lambda: OpenCLKernel("", "f", globalsize=1), "did you mean global_size="),
        (lambda: OpenCLKernel("", "f", global_size=1, include_dirs=3), "include_dirs="),
        (lambda: kernel("", compiler=["ccache", "gcc"]), "compiler= is one command"),
        (lambda: kernel("", rtol="1e-3"), "rtol= must be finite"),
        (lambda: kernel("", flop="3"), "flop= must be finite"),
        (lambda: kernel(Path("/dev/zero")), "not a plain file"),
        (lambda: kernel("", inputs=[2**40]), r"Scalar\(1099511627776, 'int32'\) cannot hold"),
        (lambda: Tensor(3, 4), r"Tensor\(\(3, 4\)"),
        (lambda: Tensor(3, "float"), '"float32" or "float64"'),
        (lambda: Tensor(3, "float,32"), "the dtypes are"),
    ],
)
def test_a_slip_in_a_template_names_its_fix(make, says):
    with pytest.raises(UsageError, match=says):
        make()


def test_a_macro_too_long_for_a_command_line_says_so():
    with pytest.raises(SetupError, match="too long for a command line"):
        build("", defines={"TABLE": "1," * (4 << 20)})


def test_a_library_that_the_board_lacks_stops_the_run(tmp_path):
    (tmp_path / "one.c").write_text("int one(void) { return 1; }")
    command = "cc -shared -fPIC one.c -o libone.so -Wl,-soname,libone.so.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    made = kernel(
        "int one(void); void f(float *y) { *y = one(); }", libraries=[tmp_path / "libone.so"]
    )
    with pytest.raises(SetupError, match=r"libone\.so\.1.*\nFix: on the board, install"):
        time_evaluator(made)()
