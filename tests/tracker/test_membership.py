"""Identity, silence, quarantine, resets and reachability."""

from support.tracker import STRANGER, TRACKER, Client, Link, Server
from tunefleet.rpc.messages import KEY_MISMATCH, RELAY_MAGIC, SERVER_MAGIC, sized


def test_a_duplicate_of_a_live_server_is_sent_away(world):
    first, second = Server(world), Server(world)
    world.wait(0.2)
    assert "give this server a --name" in second.dismissal
    assert (first.dismissal, world.states()) == (None, {"b": "free"})


def test_a_restarted_server_replaces_its_ghost(world):
    ghost = Server(world)
    ghost.is_frozen = True
    heir = Server(world)
    world.wait(1.7)
    assert not ghost.is_open
    assert Client(world).acquire().grant["ticket"] == heir.ticket
    assert world.states() == {"b": "held"}


def test_of_two_heirs_one_stays(world):
    Server(world).is_frozen = True
    heirs = [Server(world), Server(world)]
    world.wait(4)
    assert [heir.dismissal is None for heir in heirs] == [True, False]


def test_a_server_that_redials_keeps_its_one_entry(world):
    old = Server(world, instance="same")
    new = Server(world, instance="same")
    assert not old.is_open
    assert world.states() == {"b": "free"}
    assert Client(world).acquire().grant["ticket"] == new.ticket


def test_two_machines_with_one_host_name_are_two_boards(world):
    Server(world, "pynq", machine="one")
    Server(world, "pynq", machine="two")
    world.wait(3)
    assert world.states() == {"pynq": "free", "pynq#2": "free"}


def test_a_board_that_returns_as_another_machine_takes_over_its_name(world):
    Server(world, machine="one boot").close()
    Server(world, machine="the next")
    assert world.states() == {"b": "free"}


def test_a_silent_board_is_dropped_within_ten_seconds_and_forgotten_later(world):
    Server(world).is_frozen = True
    world.wait(6.5)
    assert world.states() == {"b": "free"}
    world.wait(1.5)
    assert world.states() == {"b": "gone"}
    assert "b (k) left: it was silent" in world.faults()
    world.wait(601)
    assert world.status()["queue_info"] == world.states() == {}


def test_the_trackers_own_freeze_is_not_held_against_boards(world):
    Server(world).is_frozen = True
    world.clock += 3600
    world.wait(1)
    assert world.states() == {"b": "free"}


def test_a_server_hears_from_the_tracker_often_enough(world):
    server, beats = Server(world), 0
    for _ in range(5):
        server.is_frozen = True
        world.wait(2)
        server.inbox.clear()
        server.report()
        beats += server.inbox == [{"do": "beat"}]
    assert beats == 5


def fail(world, times=1):
    for _ in range(times):
        Client(world).send(111, {"key": "k", "board": "b", "problem": "it overheats"})


def test_a_failing_board_is_quarantined_for_longer_each_time(world):
    Server(world)
    fail(world, 2)
    assert world.states() == {"b": "free"}
    for length in 2, 4, 8:
        fail(world)
        world.wait(length - 0.3)
        assert world.states() == {"b": "quarantined"}
        world.wait(1)
        assert world.states() == {"b": "free"}
    assert len(world.resets) == 3


def test_quarantine_survives_a_restart_and_is_explained(world):
    server = Server(world)
    fail(world, 3)
    server.close()
    Server(world)
    waiter = Client(world).acquire()
    assert "b is quarantined for another 2 s: it overheats" in waiter.waiting["reason"]
    world.wait(2.6)
    assert waiter.grant


def test_a_board_that_works_between_faults_is_not_quarantined(world):
    server = Server(world)
    for _ in range(10):
        fail(world)
        server.trials += 5
        server.report()
    assert "quarantined" not in world.faults()


def test_a_lost_board_is_reset_a_few_times_only(world):
    Server(world).close()
    world.wait(4)
    assert not world.resets
    world.wait(400)
    assert [reset.entry.name for reset in world.resets] == ["b"] * 3


def test_the_trial_rate_follows_the_reports(world):
    server = Server(world)
    for _ in range(60):
        server.trials += 5
        world.wait(0.1)
    assert 48 <= world.status()["boards"][0]["trials_per_second"] <= 52


def test_a_stock_client_gets_the_boards_address_only_once_it_is_known_to_work(world):
    server = Server(world)
    assert tuple(Link(world).ask(4, "k", "", 1)[1][:2]) == TRACKER
    server.release()
    world.tracker.probed(*world.probes[0], "")
    assert Link(world).ask(4, "k", "", 1)[1][:2] == [STRANGER, 9090]


def test_an_unreachable_board_is_marked_and_tried_again(world):
    Server(world)
    world.tracker.probed(*world.probes[0], "connection refused")
    assert f"cannot be reached at {STRANGER}:9090, the address from which" in world.faults()
    assert Client(world).acquire().grant["is_reachable"] is False
    world.wait(33)
    assert len(world.probes) == 2


def test_a_board_on_the_trackers_loopback_is_relayed_to_other_machines(world):
    Server(world, host="127.0.0.1")
    world.tracker.probed(*world.probes[0], "")
    assert Client(world).acquire().grant["is_reachable"] is False


def test_only_a_granted_ticket_is_relayed_and_only_to_its_board(world):
    server = Server(world)
    hello = SERVER_MAGIC + sized(f"client:{server.ticket} -timeout=5".encode())
    assert Link(world, STRANGER, hello).raw == KEY_MISMATCH
    Client(world).acquire()
    client = Link(world, STRANGER, hello)
    server.live()
    assert not Link(world, STRANGER, RELAY_MAGIC + sized(b"0" * 32)).is_open
    call = RELAY_MAGIC + sized(server.calls[0].encode())
    board = Link(world, STRANGER, call)
    assert world.splices == [(client.peer, board.peer, hello)]
    assert not Link(world, STRANGER, call).is_open


def test_a_board_that_was_stopped_on_purpose_is_not_reset(world):
    stopped = Server(world)
    stopped.send(103)
    stopped.close()
    world.wait(70)
    assert (world.states(), world.resets) == ({"b": "gone"}, [])
    Server(world).close()
    world.wait(6)
    assert len(world.resets) == 1
