"""Words that our tracker refuses with, and that its client says on behalf of a stock tracker."""

from collections.abc import Iterable
from itertools import islice

from tunefleet.rpc.messages import Refusal

STEP = "asking the tracker for a board"
MOST_LISTED = 6


def listing(items: Iterable[str], count: int, separator: str = "; ") -> str:
    shown = list(islice(items, MOST_LISTED))
    return separator.join(shown + [f"and {count - len(shown)} more"] * (count > len(shown)))


def how_to_join(key: str) -> str:
    return (
        f"on the board, run `tunefleet server --tracker HOST:PORT --key {key}` and read its output"
    )


def unknown_key(key: str, keys: list[str]) -> Refusal:
    from difflib import get_close_matches

    fix = how_to_join(key)
    if not keys:
        return Refusal(STEP, f"no board has the key '{key}', or any other: none has joined", fix)
    lowered = {name.lower(): name for name in keys}
    close = [lowered[name] for name in get_close_matches(key.lower(), lowered, 1)]
    known = listing((f"'{name}'" for name in dict.fromkeys(close + sorted(keys))), len(keys), ", ")
    return Refusal(
        STEP,
        f"no board has the key '{key}'. Known keys: {known}",
        (f"did you mean '{close[0]}'? If not, " if close else "use a known key; or, ") + fix,
    )
