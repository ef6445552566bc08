"""libFuzzer on the server's decoders, under the address and undefined-behaviour sanitizers.

A fixed, short run. For a long one: TUNEFLEET_FUZZ_SECONDS=600 pytest tests/fuzz --timeout=0
"""

import json
import mmap
import os
import shutil
import struct
import subprocess
from random import Random

import pytest

from support import ROOT
from support.vta import random_program
from support.vta_board import bitstream
from tunefleet import _core, vta
from tunefleet.rpc.messages import SERVER_MAGIC, TRACKER_MAGIC, frame, sized

CSRC = ROOT / "csrc"
SANITIZERS = "address,undefined"
FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-O0", "-g", "-fno-sanitize-recover=all", f"-I{CSRC}"]
HANDLE = 2 * mmap.PAGESIZE - 128  # Of a session's first small array.
RUNS = {
    "codec": 30_000,
    "guest": 10_000,
    "uplink": 10_000,
    "session": 1_000,
    "files": 20_000,
    "options": 20_000,
    "stream": 500,
}


def packet(code, body):
    return struct.pack("<Qi", 4 + len(body), code) + body


def tensor(handle):
    return struct.pack("<QiiiBBHqQ", handle, 1, 0, 1, 2, 32, 1, 16, 0)


def seeds(target):
    both = _core.LEGACY, _core.FFI
    if target == "codec":
        values = [None, 1, 2.5, "text", b"bytes", _core.Place(1, 0)]
        arguments = struct.pack("<iiqi", 5, 1, 2, 7) + tensor(0)
        arguments += struct.pack("<iQidid", 4, 1, 3, 0.1, 3, 0.1)
        measure = [1, "cpu", 0, b"elf", "f", b"", 1, 0, 0.0, 0.0, 0, 0.0, 9.0, 9.0, 0, 0, arguments]
        bodies = [_core.encode(dialect, values) for dialect in both]
        return [b"\x09" + body for body in [*bodies, _core.encode(_core.FFI, measure)]]
    if target == "files":
        config = vta.Config()
        library = struct.pack("<4s36xQ12xH2x", b"\x7fELF", 64, 1)
        library += struct.pack("<4xIQ8xQQ24x", 3, 2, 128, 6) + b"alarm\0"
        texts = [json.dumps(config.to_dict()), f"{config.bitstream}.bit"]
        launch = struct.pack("<8Q", *[1] * 8) + b"-DX"
        return [bitstream(config), library, launch, *map(str.encode, texts)]
    if target == "options":
        lines = [
            "--tracker [::1]:9190 --key k --trust 10.0.0.0/8 --port 1 --port-end 2 --host [::]"
        ]
        return [b"float32*64,int8", *(line.replace(" ", "\0").encode() for line in lines)]
    if target == "stream":
        programs = [random_program(Random(seed), vta.Config(), 4096) for seed in range(8)]
        return [bytes([len(p.instructions) // 16]) + p.instructions + p.uops for p in programs]
    if target == "guest":
        hello = _core.encode(_core.FFI, ["tunefleet", "a" * 32, "b" * 32, "{}"])
        start = SERVER_MAGIC + sized(b"client:key:ticket." + b"c" * 32 + b" -timeout=5")
        version, lookup = struct.pack("<Q", 5) + b"0.8.0", packet(9, _core.encode(both[0], ["f"]))
        return [start + packet(2, version + tail) + lookup for tail in (hello, bytes(4))]
    if target == "uplink":
        orders = [{"do": do, "detail": 'é"\\'} for do in ("renew", "yield", "relay", "exit")]
        return [
            b"\0" + TRACKER_MAGIC + frame({"nonce": "a" * 32}) + frame({"proof": "b" * 32}),
            b"\3" + b"".join(map(frame, orders)),
            b"\4" + frame(["key:0.5"]) * 4,
        ]
    allocate = packet(17, struct.pack("<ii", 2, 7) + tensor(0) + bytes(4))
    copy = tensor(HANDLE) + struct.pack("<Q", 64)
    among = struct.pack("<ii", 3, 7) + tensor(HANDLE) + struct.pack("<i", 7) + tensor(HANDLE)
    free = _core.encode(_core.FFI, [_core.Place(1, 0), _core.Handle(_core.POINTER, HANDLE)])
    uses = [(7, copy + bytes(64)), (6, copy), (16, among + bytes(4)), (14, free)]
    return [allocate + b"".join(packet(*use) for use in uses)]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("clang"):
        pytest.skip("libFuzzer needs clang")
    folder = tmp_path_factory.mktemp("objects")
    flags = " ".join([*FLAGS, f"-fsanitize=fuzzer-no-link,{SANITIZERS}"])
    sources = [path for path in CSRC.rglob("*.c") if path.name != "main.c"]
    objects = [folder / path.relative_to(CSRC).with_suffix(".o") for path in sources]
    make = ["make", "-s", "-j2", "-C", CSRC, f"BUILD={folder}", "CC=clang", f"CFLAGS={flags}"]
    subprocess.run([*make, *objects], check=True)
    subprocess.run(["ar", "qcs", folder / "server.a", *objects], check=True)
    return folder / "server.a"


@pytest.mark.parametrize("target", RUNS)
def test_no_input_breaks_a_decoder(library, target, tmp_path):
    program, corpus = tmp_path / target, tmp_path / "corpus"
    source = ROOT / "tests" / "fuzz" / f"{target}.c"
    link = [f"-fsanitize=fuzzer,{SANITIZERS}", "-lm", "-ldl"]
    link += ["-Wl,--wrap=tf_call_function,--wrap=tf_arena_allocate"] * (target == "session")
    subprocess.run(["clang", *FLAGS, "-o", program, source, library, *link], check=True)
    corpus.mkdir()
    for number, seed in enumerate(seeds(target)):
        (corpus / str(number)).write_bytes(seed)
    seconds = os.environ.get("TUNEFLEET_FUZZ_SECONDS")
    effort = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={RUNS[target]}"]
    done = subprocess.run(
        [program, *effort, "-max_len=2048", corpus],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "TUNEFLEET_TOKEN": "the token", "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    print(done.stderr[-300:])
    assert done.returncode == 0, done.stderr[-4000:]
    assert len(list(corpus.iterdir())) > 10, "the fuzzer found no new paths"
