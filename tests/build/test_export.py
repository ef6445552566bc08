import ctypes
import shutil
import subprocess

import pytest

from tunefleet.board import Device
from tunefleet.build.cpu import host
from tunefleet.build.export import export
from tunefleet.errors import UsageError
from tunefleet.kernels.arguments import Tensor
from tunefleet.kernels.c import CKernel
from tunefleet.kernels.gpu import OpenCLKernel

MAIN = """#include "best.h"
int main(void) { float x = 3, y; scale(&x, 2.0f, &y); return (int)y; }"""


def test_the_files_stand_alone(tmp_path):
    own = tmp_path / "own"
    own.mkdir()
    (own / "a.h").write_text('#pragma once\n#include "b.h"\nstatic const int one = 1;')
    (own / "b.h").write_text('#pragma once\n#include "a.h"\nstatic const int ten = 10;')
    (own / "k.c").write_text(
        '#include "a.h" // first\n#include SECOND\n'
        "static void scale(const float *x, double a, float *y) { *y = *x * a + K * ten + one; }"
    )
    arguments = {"inputs": [Tensor(1), 2.0], "outputs": [Tensor(1)]}
    kernel = CKernel(own / "k.c", "scale", defines={"K": 4, "SECOND": '"b.h"'}, **arguments)
    with pytest.raises(UsageError, match="own source"):
        export(kernel, host(), own, "k")
    out = tmp_path / "out"
    paths = export(kernel, host(), out, "best")
    assert [path.name for path in paths] == ["best.c", "best.h", "best.so"]
    shutil.rmtree(own)
    (out / "main.c").write_text(MAIN)
    for part in ("best.c", "./best.so"):
        subprocess.run(["cc", "-Wall", "-Werror", "main.c", part], cwd=out, check=True)
        assert subprocess.run("./a.out", cwd=out).returncode == 47


def test_the_command_in_the_source_rebuilds_the_library(tmp_path):
    kernel = CKernel("void f(float *y) { *y = K; }", "f", defines={"K": 9}, outputs=[Tensor(1)])
    source, _, library = export(kernel, host(), tmp_path, "my best")
    library.unlink()
    subprocess.run(source.read_text().splitlines()[1], shell=True, cwd=tmp_path, check=True)
    result = ctypes.c_float()
    ctypes.CDLL(library).f(ctypes.byref(result))
    assert result.value == 9


def test_a_header_keeps_its_latin_1_bytes(tmp_path):
    (tmp_path / "own.h").write_bytes(b"// \xa9 1999\r\n")
    kernel = OpenCLKernel("#include <own.h>\n", "f", global_size=1, include_dirs=[tmp_path])
    assert b"// \xa9 1999\n" in export(kernel, host(), tmp_path, "best")[0].read_bytes()
    assert b"\xa9" in kernel.recipe(host(), Device("opencl")).cached().binary


@pytest.mark.parametrize(("levels", "copies"), [(40, 2), (400, 1)])
def test_headers_that_would_expand_without_end_are_refused(tmp_path, levels, copies):
    for level in range(levels):
        (tmp_path / f"{level}.h").write_text(f'#include "{level + 1}.h"\n' * copies)
    with pytest.raises(UsageError, match="1000 inclusions, 100 levels"):
        export(OpenCLKernel(tmp_path / "0.h", "f", global_size=1), host(), tmp_path, "best")
