"""Borrowing, waiting for and losing boards, with real processes."""

import math
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.fleet import until
from tunefleet.errors import DeviceUnavailable, SessionClosed, UsageError


def works(session):
    return session.array(np.arange(4.0)).numpy().tolist() == [0, 1, 2, 3]


def test_a_board_is_lent_again_and_again(fleet):
    fleet.server("pi")
    tracker = fleet.connect()
    for _ in range(30):
        with tracker.request("pi") as session:
            assert works(session)
    until(lambda: tracker.summary()["queue_info"] == {"pi": {"free": 1, "pending": 0}})
    assert "server:pi" in tracker.text_summary()
    assert not tracker.status().faults


def test_a_wait_names_the_holder_and_ends_with_the_lease(fleet):
    fleet.server("pi")
    tracker, reasons = fleet.connect(), []
    with ThreadPoolExecutor() as threads:
        with tracker.request("pi"):
            waiter = threads.submit(tracker.request, "pi", on_wait=reasons.append)
            until(lambda: reasons)
        assert works(waiter.result(10))
    assert f"process {os.getpid()}, at {__file__}:" in reasons[0]


def test_a_wait_can_have_a_deadline(fleet):
    fleet.server("pi")
    tracker = fleet.connect()
    with tracker.request("pi"), ThreadPoolExecutor() as threads:
        error = threads.submit(tracker.request, "pi", timeout=0.3).exception(10)
        assert isinstance(error, DeviceUnavailable)
        assert "has been held for" in error.problem
        until(lambda: not tracker.status().queue)


def test_a_limit_is_a_number_of_seconds_and_may_be_infinite(fleet):
    fleet.server("pi")
    tracker = fleet.connect()
    for limit in {"timeout": "1"}, {"session_timeout": -1}, {"session_timeout": math.nan}:
        with pytest.raises(UsageError, match="must be a number of seconds"):
            tracker.request("pi", **limit)
    with tracker.request("pi", session_timeout=math.inf) as session:
        assert works(session)


def test_a_wait_for_a_board_that_has_left_does_not_advise_revoking(fleet):
    server = fleet.server("pi")
    server.popen.terminate()
    assert fleet.wait_for(server, "gone").note == "its server was stopped"
    with pytest.raises(DeviceUnavailable, match="has left") as caught:
        fleet.connect().request("pi", timeout=0.3, patient=True)
    assert "run `tunefleet server" in caught.value.fix


def test_waiting_for_oneself_is_an_error(fleet):
    fleet.server("pi")
    with fleet.connect().request("pi"), pytest.raises(DeviceUnavailable) as caught:
        fleet.connect().request("pi", timeout=10)
    assert "held by this process" in caught.value.problem
    assert f"{__file__}:" in caught.value.problem


def test_waiters_are_served_by_priority(fleet):
    fleet.server("pi")
    tracker, order = fleet.connect(), []

    def borrow(priority):
        with tracker.request("pi", priority):
            order.append(priority)

    with ThreadPoolExecutor(3) as threads, tracker.request("pi"):
        for priority in 1, 9, 5:
            threads.submit(borrow, priority)
        until(lambda: len(tracker.status().queue) == 3)
    assert order == [9, 5, 1]


def test_revoking_ends_the_session_and_says_who_did(fleet):
    server = fleet.server("pi")
    tracker = fleet.connect()
    session = tracker.request("pi")
    assert server.name in tracker.revoke(server.name)[0]
    fleet.wait_for(server, "free")
    with pytest.raises(SessionClosed, match="revoked the lease"):
        works(session)
    assert tracker.revoke("pi") == []
    with pytest.raises(DeviceUnavailable, match="no board has the name"):
        tracker.revoke("nobody")


def test_a_restarted_tracker_relearns_boards_leases_and_waiters(fleet):
    server = fleet.server("pi")
    tracker = fleet.connect()
    with ThreadPoolExecutor() as threads:
        with tracker.request("pi") as session:
            waiter = threads.submit(tracker.request, "pi", timeout=30)
            until(lambda: tracker.status().queue)
            time.sleep(0.1)
            fleet.start_tracker()
            assert fleet.wait_for(server, "held").holder.pid == os.getpid()
            assert works(session)
        assert works(waiter.result(30))
