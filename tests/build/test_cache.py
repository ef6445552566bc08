import os
import time
from pathlib import Path

import pytest

from support.native import call
from tunefleet.build import cache, headers, process
from tunefleet.build.builder import Builder
from tunefleet.build.cpu import host
from tunefleet.kernels.arguments import Tensor
from tunefleet.kernels.c import CKernel

BODY = "\nvoid f(float *y) { *y = VALUE; }"


def kernel(source=BODY, **keywords):
    return CKernel(source, "f", outputs=[Tensor(1)], **keywords)


def key(source=BODY, **keywords):
    return kernel(source, **keywords).recipe(host()).key()


def run(candidate):
    """The value that the kernel writes, and whether it was compiled."""
    with Builder() as builder:
        artifact = builder.submit(candidate.recipe(host())).result()
    assert artifact.key == candidate.recipe(host()).key()
    return call(candidate, binary=artifact.binary)[0], artifact.seconds > 0


def test_a_hit_is_done_at_once_and_starts_no_compiler(monkeypatch):
    candidate = kernel(defines={"VALUE": 1})
    assert run(candidate) == (1, True)
    monkeypatch.delattr(process.Workshop, "run")
    with Builder() as builder:
        assert builder.submit(candidate.recipe(host())).done()


def test_every_input_counts_in_the_key():
    changes = [{}, {"defines": {"A": 1}}, {"flags": "-O1"}, {"libraries": ["dl"]}, {"inputs": [1]}]
    keys = [key(**change) for change in changes] + [key(BODY + " "), key(compiler="cc -g0")]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    "include",
    [
        '#include "outer.h"',
        "  # include <outer.h>",
        '#/* */include \\\n"outer.h"',
        "#define TEXT(x) #x\n#include TEXT(outer.h)",
    ],
)
def test_an_edit_to_a_nested_header_is_seen(tmp_path, include):
    folder = tmp_path / "my headers"
    (folder / "sub").mkdir(parents=True)
    (folder / "outer.h").write_text('#include "sub/middle.h"\n')
    (folder / "sub/middle.h").write_text('#include "inner.h"\n')
    candidate = kernel(include + BODY, include_dirs=[folder])
    for value, compiled in [(1, True), (1, False), (2, True), (1, False)]:
        (folder / "sub/inner.h").write_text(f"#define VALUE {value}\n")
        assert run(candidate) == (value, compiled)


def test_a_new_header_that_hides_another_is_seen(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    candidate = kernel("#include <v.h>" + BODY, include_dirs=[tmp_path / "a", tmp_path / "b"])
    for value, name in enumerate("ba"):
        (tmp_path / name / "v.h").write_text(f"#define VALUE {value}\n")
        assert run(candidate) == (value, True)


def test_the_key_survives_a_move_and_a_change_of_directory(tmp_path, monkeypatch):
    recipes = []
    for name in "ab":
        (tmp_path / name / "inc").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / name)
        Path("inc/v.h").write_text('#pragma once\n#include "../inc/v.h"\n#define VALUE 1\n')
        Path("k.c").write_text('#include "v.h"' + BODY)
        recipes.append(kernel(Path("k.c"), flags="-Iinc").recipe(host()))
    monkeypatch.chdir("/")
    assert recipes[0].key() == recipes[1].key() == recipes[0].build(60).key


@pytest.mark.parametrize("include", ['"v.h"', "NAME"])
def test_a_failing_candidate_has_a_key_that_changes_with_the_fix(tmp_path, include):
    keywords = {"include_dirs": [tmp_path], "defines": {"NAME": '"v.h"'}}
    broken = key(f"#include {include}", **keywords)
    assert broken == key(f"#include {include}", **keywords)
    (tmp_path / "v.h").touch()
    assert broken != key(f"#include {include}", **keywords)


def test_a_damaged_or_unwritable_cache_costs_a_rebuild(monkeypatch):
    candidate = kernel(defines={"VALUE": 1})
    run(candidate)
    (entry,) = cache.folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert [run(candidate), run(candidate)] == [(1, True), (1, False)]
    monkeypatch.setenv("TUNEFLEET_CACHE_DIR", str(entry))
    assert [run(candidate), run(candidate)] == [(1, True), (1, True)]


def test_the_cache_is_bounded_and_keeps_what_is_used(monkeypatch):
    monkeypatch.setenv("TUNEFLEET_CACHE_MIB", "1")
    cache.put(cache.digest("used"), b"kept")
    (cache.folder() / "notes.txt").touch()
    for index in range(100):
        cache.put(cache.digest(index), os.urandom(50_000))
        time.sleep(0.002)
        assert cache.get(cache.digest("used")) == b"kept"
    assert sum(path.stat().st_size for path in cache.folder().iterdir()) <= 1 << 20
    assert (cache.folder() / "notes.txt").exists()


@pytest.mark.timeout(20)
def test_many_comments_on_a_line_do_not_stall_the_scan_for_headers():
    comments = "/* a */ " * 20_000
    text = f'{comments} int important;\n{comments}# /* b */ include {comments} "own.h"\n'
    assert headers.included_names(text) == ('"own.h',)
