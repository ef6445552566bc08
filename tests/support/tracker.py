"""Scripted peers around the tracker's state machine: no sockets, threads or sleeps."""

import json
from collections import defaultdict
from ipaddress import ip_network
from itertools import count

from tunefleet.rpc.messages import TRACKER_MAGIC, frame
from tunefleet.rpc.token import prove
from tunefleet.tracker.protocol import Tracker
from tunefleet.tracker.state import Close, Probe, Reset, Send, Splice

SECRET = "the token"
TRUSTED, STRANGER, TRACKER = "10.0.0.5", "10.9.9.9", ("10.0.0.1", 9190)


class World:
    def __init__(self):
        self.tracker = Tracker(SECRET, [ip_network("10.0.0.0/24")])
        self.clock = 0.0
        self.links = {}
        self.servers, self.clients = [], []
        self.done = defaultdict(list)  # Other actions, by type.
        self.numbers = count()
        self.tracker.tick(0)
        self._observer = Client(self)

    def settle(self):
        while actions := self.tracker.take_actions():
            for action in actions:
                if isinstance(action, Send):
                    self.links[action.peer].deliver(action.data)
                elif isinstance(action, Close):
                    self.links[action.peer].is_open = False
                    self.tracker.disconnect(action.peer)
                else:
                    self.done[type(action)].append(action)

    def wait(self, seconds):
        for _ in range(round(seconds * 10)):
            self.clock += 0.1
            self.tracker.tick(self.clock)
            self.settle()
            for peer in self.servers + self.clients:
                peer.live()

    def status(self):
        return self._observer.ask(113)["status"]

    def states(self):
        return {board["name"]: board["state"] for board in self.status()["boards"]}

    def faults(self):
        return "\n".join(fault["text"] for fault in self.status()["faults"])

    probes = property(lambda self: self.done[Probe])
    resets = property(lambda self: self.done[Reset])
    splices = property(lambda self: self.done[Splice])


class Link:
    """A stock peer, unless `magic` says otherwise."""

    def __init__(self, world, host=TRUSTED, magic=TRACKER_MAGIC):
        self.world, self.is_open, self.inbox, self.raw = world, True, [], b""
        self.peer = world.tracker.connect(host, TRACKER)
        world.links[self.peer] = self
        self.write(magic)

    def deliver(self, data):
        if len(data) == 4:
            self.raw += data
        else:
            self.inbox.append(json.loads(data[4:]))

    def write(self, data):
        self.world.tracker.receive(self.peer, data)
        self.world.settle()

    def send(self, *message):
        self.write(frame(message))

    def ask(self, *message):
        before = len(self.inbox)
        self.send(*message)
        return self.inbox.pop() if len(self.inbox) > before else None

    def close(self):
        self.is_open = False
        self.world.tracker.disconnect(self.peer)
        self.world.settle()


class Member(Link):
    def __init__(self, world, host=STRANGER, secret=SECRET):
        super().__init__(world, host)
        self.nonces = self.ask(1, {"hello": 1, "nonce": "a" * 32})["nonce"], "a" * 32
        self.welcome = self.ask(100, {"proof": secret and prove(secret, "member", *self.nonces)})


class Client(Member):
    def acquire(self, key="k", needs=None, patient=False, **holder):
        self.holder = {"user": "u", "host": "h", "pid": 1 + next(self.world.numbers), **holder}
        self.inbox.clear()
        self.is_frozen, self.answered = False, 0
        if self not in self.world.clients:
            self.world.clients.append(self)
        self.send(
            110, {"key": key, "holder": self.holder, "needs": needs or {}, "patient": patient}
        )
        return self

    def live(self):
        if len(self.inbox) > self.answered and not self.is_frozen:
            self.answered = len(self.inbox)
            self.send(114)

    def _last(self, kind):
        return next((answer[kind] for answer in reversed(self.inbox) if kind in answer), None)

    grant = property(lambda self: self._last("grant"))
    refusal = property(lambda self: self._last("refusal"))
    waiting = property(lambda self: self._last("waiting"))


class Server(Member):
    """Behaves as tunefleet-server does, while it is not frozen."""

    def __init__(self, world, name="b", key="k", instance=None, host=STRANGER, **board):
        super().__init__(world, host)
        self.name, self.key, self.holder, self.trials = name, key, None, 0
        self.is_frozen = self.should_yield = False
        self.dismissal, self.calls = None, []
        self.instance = instance or f"i{next(world.numbers)}"
        board = {"name": name, "machine": "m", "arch": "x86_64", **board}
        board.setdefault("devices", [{"kind": "cpu"}])
        self.send(
            101, {"key": key, "instance": self.instance, "tunefleet": board, "addr": [None, 9090]}
        )
        world.servers.append(self)
        self.release()

    def report(self):
        self.reported_at = self.world.clock
        holder = json.dumps(self.holder) if self.holder else ""
        self.send(102, {"ticket": self.ticket, "holder": holder, "trials": self.trials})

    def admit(self, client):
        assert client.grant["ticket"] == self.ticket
        self.ticket, self.holder = "", client.holder
        self.report()

    def release(self):
        self.ticket, self.holder = f"{self.key}:{next(self.world.numbers)}", None
        self.should_yield = False
        self.report()

    def live(self):
        while self.inbox and not self.is_frozen:
            order = self.inbox.pop(0)
            what, detail = order.get("do"), order.get("detail")
            if what == "revoke" or (what == "renew" and detail == self.ticket):
                self.release()
            elif what == "report":
                self.report()
            elif what == "yield":
                self.should_yield = bool(detail)
            elif what == "exit":
                self.dismissal = detail
            elif what == "relay":
                self.calls.append(detail)
        if self.is_open and not self.is_frozen and self.world.clock - self.reported_at >= 2:
            self.report()


class StockServer(Link):
    def __init__(self, world, key="k", port=9090):
        super().__init__(world)
        self.key, self.port, self.name = key, port, f"{TRUSTED}:{port}"
        assert self.ask(5, {"key": f"server:{key}", "addr": [None, port]}) == 0
        self.put()

    def put(self):
        self.ticket = f"{self.key}:0.{next(self.world.numbers)}"
        assert self.ask(3, self.key, [self.port, self.ticket], None) == 0
