"""The real server and driver, on a Zynq made of files."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support import vta_calls as calls
from support.fleet import until
from support.vta_board import BOARDS, MANAGER, bitstream
from tunefleet import rpc, vta
from tunefleet.errors import RemoteError

DEFAULT = vta.Config()


def connect(board, *flags):
    return rpc.LocalSession(flags, board.environment)


@pytest.mark.parametrize(
    ("name", "allocator"),
    [
        ("pynq", "libcma"),
        ("pynq", "udmabuf"),
        ("pynq", "xrt"),
        ("ultra96", "libcma"),
        ("ultra96", "xrt"),
        ("zcu104", "u-dma-buf"),
    ],
)
def test_each_board_and_allocator_gives_right_results(make_board, name, allocator):
    board = make_board(name, allocator)
    board.cache_bitstream()
    with connect(board) as session:
        device = session.board.device("vta")
        assert (device.model, device.modelled) == (f"{name}_{DEFAULT.bitstream}", False)
        assert board.programmed == board.runs == 0
        for seed in range(2):
            calls.assert_dense_is_right(session, seed)
    assert board.programmed == 1
    assert (board.root / "freed").exists() == (allocator in ("xrt", "libcma"))
    assert board.word_at(0xFD61_5000) == (0 if name == "pynq" else 2 << 8)


def test_with_no_allocator_the_error_lists_each_that_was_tried(make_board):
    board = make_board(allocator=None)
    board.cache_bitstream()
    with connect(board) as session, pytest.raises(RemoteError, match=r"u-dma-buf:.*XRT:.*libcma:"):
        vta.program_fpga(session)


def test_memory_that_xrt_cannot_map_is_not_used(make_board):
    board = make_board(allocator="xrt")
    board.cache_bitstream()
    with (
        rpc.LocalSession((), {**board.environment, "FAIL_TO_MAP": "1"}) as session,
        pytest.raises(RemoteError, match="XRT: it could not allocate and map"),
    ):
        vta.program_fpga(session)


def test_memory_that_the_fpga_cannot_reach_is_refused(board):
    board.cache_bitstream()
    board.write("sys/class/u-dma-buf/udmabuf0/phys_addr", "0x60000000\n")
    with connect(board) as session, pytest.raises(RemoteError, match="beyond the 0x40000000"):
        vta.program_fpga(session)


def test_with_no_bitstream_the_error_says_where_to_get_one(board):
    with connect(board) as session, pytest.raises(RemoteError, match=r"--bitstream.*vta-distro"):
        vta.program_fpga(session)
    assert not board.registers.any()


def test_a_loaded_bitstream_is_not_loaded_again_until_another_program_used_the_fpga(board):
    first, second = (board.write(f"{n}.bit", bitstream(DEFAULT, salt=n.encode() * 4)) for n in "ab")
    for path, count in [(first, 1), (first, 1), (second, 2), (second, 2)]:
        with connect(board) as session:
            vta.program_fpga(session, path, DEFAULT)
        assert board.programmed == count
    os.utime(board.root / "lib/firmware", (1, 1))
    with connect(board) as session:
        vta.program_fpga(session, second, DEFAULT)
    assert board.programmed == 3


def test_the_servers_bitstream_goes_before_the_cached_one_and_names_the_geometry(board):
    wide = vta.Config(0, 5)
    board.cache_bitstream()
    path = board.write(f"{wide.bitstream}.bit", bitstream(wide))
    with connect(board, "--bitstream", str(path)) as session:
        assert session.board.device("vta").model == f"pynq_{wide.bitstream}"
        vta.program_fpga(session)
        assert board.config == wide
        with pytest.raises(RemoteError, match=f"is for the geometry {wide.bitstream}"):
            vta.program_fpga(session, config=DEFAULT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bitstream(DEFAULT, BOARDS["ultra96"][2]), "is for the part xczu3eg"),
        (bitstream(DEFAULT)[:-3], "cut short"),
        (b"", "not a whole Xilinx"),
        (b"<html>404</html>", "not a whole Xilinx"),
    ],
)
def test_a_wrong_file_never_reaches_the_fpga(board, content, message):
    with connect(board) as session, pytest.raises(RemoteError, match=message):
        vta.program_fpga(session, board.write("vta.bit", content))
    assert (board.root / MANAGER / "firmware").read_text() == ""


@pytest.mark.parametrize(
    "actual", [vta.Config(0, 5), vta.Config(0, 4, 14), vta.Config(0, 4, 15, 15, 17)]
)
def test_the_self_test_finds_another_geometry_under_a_plain_name(board, actual):
    with connect(board) as session, pytest.raises(RemoteError, match=r"self-test.*built for 1x16"):
        vta.program_fpga(session, board.write("vta.bit", bitstream(actual)), DEFAULT)


def test_the_self_test_names_a_padded_load_that_goes_wrong(board):
    def without_padding(instructions):
        words = np.frombuffer(instructions, np.uint16).reshape(-1, 8).copy()
        words[words[:, 0] & 7 == 0, 7] = 0
        return words.tobytes()

    board.cache_bitstream()
    board.spoil = without_padding
    with (
        connect(board) as session,
        pytest.raises(RemoteError, match=r"instruction \d+ \(LOAD.*pad"),
    ):
        vta.program_fpga(session)


def test_a_done_flag_left_from_the_last_run_is_not_believed(board):
    board.cache_bitstream()
    board.latency = 0.02
    with connect(board) as session:
        calls.assert_dense_is_right(session)


def test_a_hang_times_out_and_the_fpga_is_reprogrammed(board):
    board.cache_bitstream()
    board.hang_after = board.SELF_TEST_RUNS
    with connect(board) as session:
        with pytest.raises(RemoteError, match=r"did not finish.*was reprogrammed"):
            calls.assert_dense_is_right(session)
        calls.assert_dense_is_right(session)
    assert board.programmed == 2


def test_the_checker_keeps_what_only_the_simulator_does_right_from_the_board(board):
    board.cache_bitstream()
    with connect(board) as session, pytest.raises(RemoteError, match="no ALU multiply"):
        calls.replay_on(session, calls.dense_calls(alu_op=4), calls.dense_arrays()[0])
    assert board.runs == board.SELF_TEST_RUNS


def test_arrays_packed_for_another_geometry_are_refused(board):
    board.cache_bitstream()
    arrays, expected = calls.dense_arrays()
    with connect(board) as session:
        data = arrays[0].reshape(1, 1, 2, 2, 1, 32)
        with pytest.raises(RemoteError, match=r"blocks of 1x32.*TUNEFLEET_VTA_CONFIG"):
            calls.replay_on(session, calls.dense_calls(), [data, *arrays[1:]])
        data = data.reshape(1, 1, 2, 4, 1, 16)
        got = calls.replay_on(session, calls.dense_calls(), [data, *arrays[1:]])
    assert np.array_equal(got[3], expected)


def test_a_token_that_a_module_leaves_does_not_reach_the_next_user(board):
    board.cache_bitstream()
    with connect(board) as session:
        calls.replay_on(session, calls.dense_calls()[:-1], calls.dense_arrays()[0])
    until(lambda: board.programmed == 2)


def test_memory_outlives_a_killed_worker_until_the_fpga_is_reset(make_board):
    board = make_board(allocator="libcma")
    board.cache_bitstream()
    board.hang_after = board.SELF_TEST_RUNS
    with connect(board) as session, ThreadPoolExecutor() as pool:
        running = pool.submit(calls.assert_dense_is_right, session)
        until(lambda: board.hung)
        pid = session.process.pid
        (worker,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        os.kill(int(worker), signal.SIGKILL)
        assert isinstance(running.exception(), RemoteError)
        until((board.root / "freed").exists)
        reset, freed = (board.root / name for name in (f"{MANAGER}/firmware", "freed"))
        assert reset.stat().st_mtime_ns <= freed.stat().st_mtime_ns
        calls.assert_dense_is_right(session)
    assert board.programmed == 2


def test_an_unknown_zynq_is_not_announced_and_a_plain_server_refuses_vta(make_board):
    board = make_board("ultra96")
    board.write("proc/device-tree/model", "Kria KV260\0")
    environment = {**board.environment, "TUNEFLEET_VTA_SIMULATOR": "0"}
    with rpc.LocalSession((), environment) as session:
        assert "TUNEFLEET_VTA_BOARD" in session.board.missing["vta"]
        assert not session.ext_dev().exist
        with pytest.raises(RemoteError, match="--vta-simulator"):
            session.get_function("tvm.contrib.vta.reconfig_runtime")(json.dumps(DEFAULT.to_dict()))
    with rpc.LocalSession((), {**environment, "TUNEFLEET_VTA_BOARD": "ultra96"}) as session:
        assert session.board.device("vta").model.startswith("ultra96_")
    board.write("proc/device-tree/chosen/pynq_board", "ZCU104\0")
    with rpc.LocalSession((), environment) as session:
        assert session.board.device("vta").model.startswith("zcu104_")
