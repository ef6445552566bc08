"""A client's mistakes stay inside its own session."""

import struct

import numpy as np
import pytest

import tunefleet
from support.fleet import until
from support.kernels import doubler
from tunefleet import _core, load_kernel
from tunefleet.rpc.channel import Code


@pytest.fixture
def board(fleet):
    fleet.server("board")
    return lambda: fleet.connect().request("board")


def test_uploaded_names_stay_inside_the_sessions_folder(fleet, board, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("mine")
    with board() as session:
        climbing = [str(outside), "../../outside", "a/../../../outside"]
        for name in [*climbing, "..", ".", "x" * 300, "a\0b"]:
            with pytest.raises(tunefleet.RemoteError):
                session.upload(b"theirs", name)
            with pytest.raises(tunefleet.RemoteError):
                session.download(name)
            session.remove(name)
    assert outside.read_text() == "mine"


def test_a_session_sees_nothing_of_the_last(fleet, board):
    with board() as session:
        session.upload(b"secret", "notes")
        old = session.array(np.full(999, 7, "uint8"))
        function = load_kernel(doubler(), session)
    with board() as session:
        with pytest.raises(tunefleet.RemoteError, match="notes"):
            session.download("notes")
        with pytest.raises(tunefleet.RemoteError):
            session.channel.finish(session.channel.start_call(function.handle.value, [], None))
        new = session.empty(999, "uint8")
        assert new.layout == old.layout
        assert not new.numpy().any()
    until(lambda: not any((fleet.folder / "work").iterdir()))


def test_handles_and_ranges_are_checked():
    with tunefleet.rpc.LocalSession() as session:
        channel, array = session.channel, session.array(np.ones(16, "f"))
        layout = array.layout

        def read(layout, size):
            head = _core.encode_layout(layout) + struct.pack("<Q", size)
            channel.finish(channel.start(Code.COPY_FROM, head, into=bytearray(min(size, 999))))

        read(layout, 64)
        for wrong, size in [
            (layout, 65),
            (layout, 2**64 - 1),
            (layout._replace(byte_offset=2**64 - 8), 16),
            (layout._replace(data=layout.data + 4), 4),
            (layout._replace(data=0), 4),
        ]:
            with pytest.raises(tunefleet.RemoteError):
                read(wrong, size)
        with pytest.raises(tunefleet.RemoteError, match="memory"):
            session.empty(2**44, "uint8")
        with pytest.raises(tunefleet.RemoteError, match="same tunefleet"):
            session.get_function("tunefleet.measure")(_core.encode(_core.FFI, [99]))
        assert array.numpy().sum() == 16
