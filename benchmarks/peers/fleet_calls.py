"""Times calls on a session. As a script it does so with TVM's client, tracker and server."""

import json
import statistics
import sys
import timeit


def time_calls(session):
    """Median seconds, by the name of the row."""
    nop, data = session.get_function("testing.nop"), bytearray(b"x") * (16 << 20)
    actions = {
        "A call with 3 integers": (lambda: nop(1, 2, 3), 1000),
        "A call with 500 integers": (lambda: nop(*range(500)), 1000),
        "Upload of 16 MiB": (lambda: session.upload(data, "file"), 3),
        "Download of 16 MiB": (lambda: session.download("file"), 3),
    }
    return {
        name: statistics.median(timeit.repeat(action, number=1, repeat=repeat))
        for name, (action, repeat) in actions.items()
    }


if __name__ == "__main__":
    from tvm import rpc

    print(json.dumps(time_calls(rpc.connect_tracker("127.0.0.1", int(sys.argv[1])).request("k"))))
