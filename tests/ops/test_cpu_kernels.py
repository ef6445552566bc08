"""Random configurations of awkward shapes, at every vector width, against the references."""

import random
import subprocess
from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from support.native import call
from support.shapes import CASES, SHAPES
from tunefleet import Space
from tunefleet.build.cpu import host
from tunefleet.errors import UsageError
from tunefleet.ops import cpu, networks, task_for
from tunefleet.ops.shapes import Convolution, Dense


def sample(operator, seed):
    """A kernel, and a board that has one of the vector widths of this CPU."""
    rng = random.Random(seed)
    shape, space = SHAPES[operator](rng), Space()
    template = getattr(cpu, operator)
    template(space, shape)
    hidden = rng.choice([("none",), ("avx512",), ("avx", "fma", "f16c")])
    features = " ".join(name for name in host().features.split() if not name.startswith(hidden))
    return template(rng.choice(list(space)), shape), replace(host(), features=features)


def whole_numbers(kernel):
    """Inputs whose products add up exactly in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, each.shape).astype(np.float32) for each in kernel.inputs]


@pytest.mark.parametrize("seed", range(CASES))
@pytest.mark.parametrize("operator", SHAPES)
def test_a_kernel_equals_its_reference(operator, seed):
    kernel, board = sample(operator, seed)
    inputs = whole_numbers(kernel)
    got = call(kernel, *inputs, binary=kernel.recipe(board).build(100).binary)
    np.testing.assert_array_equal(got, kernel.reference(*inputs), str(kernel.defines))


@pytest.mark.parametrize("seed", range(100, 100 + CASES // 4))
@pytest.mark.parametrize("operator", SHAPES)
def test_a_kernel_on_three_threads_stays_inside_its_memory(operator, seed, tmp_path):
    kernel, board = sample(operator, seed)
    recipe = kernel.recipe(board)
    data, weights, out = (each.nbytes for each in kernel.arguments)
    (tmp_path / "main.c").write_text(
        f'#include <stdio.h>\n#include <stdlib.h>\n#include "{kernel.path}"\n'
        f"int main(void) {{ float *a = malloc({data}), *b = malloc({weights}), *c = malloc({out});"
        f"fread(a, 1, {data}, stdin); fread(b, 1, {weights}, stdin); {kernel.entry}(a, b, c);"
        f"fwrite(c, 1, {out}, stdout); }}"
    )
    flags = [*recipe.flags(), *(f"-D{name}={value}" for name, value in recipe.defines), "-O1"]
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run([*recipe.toolchain.command, *flags, *checks, "main.c"], cwd=tmp_path, check=True)
    inputs = whole_numbers(kernel)
    done = subprocess.run(
        tmp_path / "a.out",
        input=b"".join(each.tobytes() for each in inputs),
        env={"OMP_NUM_THREADS": "3", "ASAN_OPTIONS": "detect_leaks=0"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    np.testing.assert_array_equal(np.frombuffer(done.stdout, "f"), kernel.reference(*inputs).flat)


@pytest.mark.parametrize(
    ("sizes", "is_dense"),
    [
        ((9, 1, 1, 37, 21, 1, 1), True),
        ((2, 3, 5, 7, 4, 3, 5, 0, 0, 0, 0, 2, 2), True),
        ((2, 3, 3, 7, 4, 3, 3, 0, 1, 0, 0, 2, 2), False),
        ((2, 3, 3, 8, 4, 3, 3, 0, 0, 0, 0, 1, 1, 1, 1, 2), False),
    ],
)
def test_a_window_that_is_the_whole_image_is_tuned_as_a_dense_layer(sizes, is_dense):
    task = task_for(Convolution(*sizes))
    assert (task.name, "transpose" in task.space.knobs) == ("conv2d.cpu", is_dense)
    inputs = whole_numbers(task.sample)
    np.testing.assert_array_equal(call(task.sample, *inputs), task.sample.reference(*inputs))


def test_the_reference_follows_the_definition():
    shape = Convolution(2, 6, 7, 4, 6, 2, 3, 1, 2, 0, 1, 2, 3, 2, 1, 2)
    data, weights = whole_numbers(cpu.conv2d(Space(), shape))
    want = np.zeros((2, 6, 3, 3))
    for (n, o, y, x), (c, ky, kx) in product(np.ndindex(want.shape), np.ndindex(2, 2, 3)):
        row, column = y * 2 + ky * 2 - 1, x * 3 + kx - 2
        if 0 <= row < 6 and 0 <= column < 7:
            want[n, o, y, x] += data[n, o // 3 * 2 + c, row, column] * weights[o, c, ky, kx]
    np.testing.assert_array_equal(shape.reference(data, weights), want)


def test_resnet18_has_its_published_size():
    layers = networks.resnet18()
    assert sum(layers.values()) == 21
    work = sum(shape.keywords()["flop"] / 2 * count for shape, count in layers.items())
    assert work == pytest.approx(1.814e9, rel=1e-3)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: Dense(0, 1, 1), "batch must be"),
        (lambda: Dense(1, 2.5, 1), "in_features must be"),
        (lambda: Dense(1, 1 << 20, 1 << 20), "more than"),
        (lambda: Convolution(1, 2, 2, 1, 1, 3, 3), "does not fit"),
        (lambda: Convolution(1, 8, 8, 4, 4, 3, 3, pad_top=-1), "pad_top must be"),
        (lambda: Convolution(1, 8, 8, 4, 4, 3, 3, groups=3), "must divide"),
    ],
)
def test_a_bad_shape_is_named(make, says):
    with pytest.raises(UsageError, match=says):
        make()
