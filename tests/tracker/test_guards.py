"""Access, limits and malformed input. Whatever one peer sends, the others are served."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from support.tracker import (
    SECRET,
    STRANGER,
    TRUSTED,
    Client,
    Link,
    Member,
    Server,
    StockServer,
    World,
)
from tunefleet.rpc.messages import RELAY_MAGIC, SERVER_MAGIC, TRACKER_MAGIC, Code, frame, sized
from tunefleet.rpc.token import prove
from tunefleet.tracker import protocol


@pytest.mark.parametrize("secret", ["", "another"])
def test_a_peer_without_the_token_gets_no_proof_and_is_dropped(world, secret):
    member = Member(world, secret=secret)
    assert list(member.welcome) == ["refused"]
    assert not member.is_open
    assert f"{STRANGER} was refused" in world.faults()


def test_the_tracker_proves_itself_only_to_those_who_did(world):
    member = Member(world)
    assert member.welcome["proof"] == prove(SECRET, "tracker", *member.nonces)
    assert Member(world, TRUSTED, secret="").welcome["proof"] == ""


def test_a_proof_does_not_serve_twice(world):
    proof = prove(SECRET, "member", *Member(world).nonces)
    again = Link(world, STRANGER)
    again.ask(1, {"hello": 1, "nonce": "a" * 32})
    assert "refused" in again.ask(100, {"proof": proof})


@pytest.mark.parametrize(
    "message", [[3, "k", [1, "k:1"]], [4, "k", "", 1], [5, {"key": "server:k"}], [6], [7], [2, ""]]
)
def test_a_stock_stranger_is_told_of_trust(world, message):
    Server(world)
    code, text = Link(world, STRANGER).ask(*message)
    assert code == -1
    assert f"--trust {STRANGER}" in text
    assert world.states() == {"b": "free"}


@pytest.mark.parametrize("code", [code for code in Code if code > Code.PROVE])
def test_a_greeting_alone_opens_nothing(world, code):
    link = Link(world, STRANGER)
    link.ask(1, {"hello": 1, "nonce": "a" * 32})
    body = {"key": "k", "instance": "i", "tunefleet": {}, "addr": [None, 1], "ticket": "t"}
    body |= {"board": "b", "problem": "p", "target": "k", "by": {}}
    assert "refused" in link.ask(code, body)["refusal"]["problem"]


def test_only_a_client_that_cannot_prove_gets_the_trackers_word(world):
    server = Server(world)
    vouched = f"{server.ticket}.{prove(SECRET, 'vouch', server.ticket, '')}"
    assert Link(world).ask(4, "k", "", 1)[1][2] == vouched
    server.release()
    assert Client(world).acquire().grant["ticket"] == server.ticket


def test_a_handshake_has_a_deadline(world):
    mute, greeted, member = Link(world, magic=b""), Link(world, STRANGER), Member(world)
    world.wait(5.2)
    assert (mute.is_open, greeted.is_open, member.is_open) == (False, False, True)


def test_idle_strangers_make_room_for_members(world):
    idle = [Link(world, STRANGER, b"") for _ in range(protocol.MAX_STRANGERS + 10)]
    assert sum(link.is_open for link in idle) == protocol.MAX_STRANGERS
    Server(world)
    assert Client(world).acquire().grant


def test_framing_does_not_depend_on_how_bytes_arrive(world):
    data = TRACKER_MAGIC + frame([1]) * 2
    whole, piecemeal = Link(world, magic=data), Link(world, magic=b"")
    for byte in data:
        piecemeal.write(bytes([byte]))
    assert whole.inbox == piecemeal.inbox == [0, 0]


@pytest.mark.parametrize(
    "data",
    [
        *map(sized, [b"", b"{", b"[]", b"[99]", b"[[1]]", b"7", b'["\xff"]', b"[" * 60000]),
        *(size.to_bytes(4, "little", signed=True) for size in (-4, 2**31 - 1)),
        *map(frame, [[3, 1, 2], [3, "k", [70000, "t"]], [4, "k"], [5, {"key": 7}], [110, {}]]),
    ],
    ids=lambda data: repr(data[4:24]),
)
def test_a_malformed_message_is_answered_with_the_reason_and_ends_the_link(world, data):
    link = Link(world)
    link.write(data)
    assert "it cannot use a message" in link.inbox[0][1]
    assert not link.is_open


words = st.sampled_from(
    ["k", "b", "", "k:1", "server:k", "server:proxy[k]", "[::1]:5", "x:y", "\0"]
)
fields = "key instance tunefleet addr ticket holder held_for trials needs run priority target by"
values = st.recursive(
    words | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*fields.split(), "nonce", "proof"]), inner, max_size=4)
    ),
    max_leaves=6,
)
numbers = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 3)


def record(**parts):
    return st.fixed_dictionaries(parts)


holders = record(run=words, priority=numbers, pid=numbers)
addresses = st.tuples(words | st.none(), st.integers(0, 2))
messages = st.one_of(
    st.builds(
        lambda code, rest: [code, *rest], st.sampled_from(Code), st.lists(values, max_size=3)
    ),
    st.tuples(st.just(3), words, st.tuples(st.integers(0, 2), words), words | st.none()),
    st.tuples(st.just(4), words, words, numbers),
    st.tuples(st.just(5), record(key=words, more=values)),
    st.tuples(st.sampled_from([6, 7, 113])),
    st.tuples(
        st.just(101),
        record(key=words, instance=words, tunefleet=record(name=words), addr=addresses),
    ),
    st.tuples(st.just(102), record(ticket=words, holder=words, held_for=st.floats(0, 1e308))),
    st.tuples(st.just(110), record(key=words, holder=holders, patient=st.booleans())),
    st.tuples(st.just(111), record(key=words, board=words, problem=words)),
    st.tuples(st.just(112), record(target=words, by=holders)),
)


def assert_still_serves(world):
    assert Link(world).ask(6)[0] == 0
    server = Server(world, key="fresh")
    assert Client(world).acquire("fresh").grant["ticket"] == server.ticket


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 4), messages | st.sampled_from([0.3, 8])), max_size=25))
def test_any_messages_leave_the_tracker_serving(script):
    world = World()
    kinds = [Link, Link, Member, Member, lambda world: Link(world, STRANGER)]
    links = [kind(world) for kind in kinds]
    for who, step in script:
        if not links[who].is_open:
            links[who] = kinds[who](world)
        if isinstance(step, int | float):
            world.wait(step)
        else:
            links[who].send(*step)
    assert_still_serves(world)
    for link in links:
        link.close()
    status = world.status()
    assert not status["queue"]
    assert [board["key"] for board in status["boards"] if board["state"] != "gone"] == ["fresh"]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sampled_from([b"", TRACKER_MAGIC, SERVER_MAGIC, RELAY_MAGIC]), st.binary(), st.booleans())
def test_any_bytes_from_a_stranger_end_within_the_deadline(magic, data, is_sized):
    world = World()
    link = Link(world, STRANGER, magic + (sized(data) if is_sized else data))
    world.wait(5.2)
    assert not link.is_open
    assert_still_serves(world)


class Leases(RuleBasedStateMachine):
    """Well-behaved peers that come, go and fail in any order."""

    picks = st.integers(0, 99)

    def __init__(self):
        super().__init__()
        self.world, self.servers, self.clients = World(), [], []

    @rule(number=st.integers(0, 2), is_stock=st.booleans())
    def start_server(self, number, is_stock):
        world = self.world
        self.servers.append(
            StockServer(world, port=number) if is_stock else Server(world, f"b{number}")
        )

    @rule(priority=st.integers(0, 2), run=st.sampled_from(["", "r", "s"]))
    def ask(self, priority, run):
        self.clients.append(Client(self.world).acquire(priority=priority, run=run, patient=True))

    @precondition(lambda self: self.servers)
    @rule(pick=picks, event=st.sampled_from(["use", "end", "end", "close", "freeze", "fault"]))
    def befall_server(self, pick, event):
        server = self.servers[pick % len(self.servers)]
        if event == "close":
            server.close()
        elif event == "fault":
            Client(self.world).send(111, {"key": "k", "board": server.name, "problem": "x"})
        elif isinstance(server, StockServer):
            if server.is_open and server.ask(7) == []:
                server.put()
        elif event == "freeze":
            server.is_frozen = not server.is_frozen
        elif event == "end":
            server.release()
        else:
            for client in self.clients:
                if client.grant and client.grant["ticket"] == server.ticket:
                    server.admit(client)

    @precondition(lambda self: self.clients)
    @rule(pick=picks)
    def hang_up(self, pick):
        self.clients[pick % len(self.clients)].close()

    @rule(seconds=st.sampled_from([0.1, 2, 8]))
    def wait(self, seconds):
        self.world.wait(seconds)

    @invariant()
    def no_ticket_is_given_twice_and_nobody_waits_for_a_free_board(self):
        tickets = [client.grant["ticket"] for client in self.clients if client.grant]
        assert len(tickets) == len(set(tickets))
        waiting = [client for client in self.clients if client.is_open and not client.grant]
        status = self.world.status()
        runs = {(board["holder"] or {}).get("run") for board in status["boards"]} - {None}
        assert len(status["queue"]) == sum(client.holder["run"] not in runs for client in waiting)
        assert not waiting or "free" not in self.world.states().values()
        assert len(status["boards"]) == len({server.name for server in self.servers})


TestLeases = Leases.TestCase
TestLeases.settings = settings(
    max_examples=40, stateful_step_count=40, deadline=None, derandomize=True
)
