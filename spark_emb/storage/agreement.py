"""Let one of several writers create a file on a store that has no conditional write.

This is Paxos, with the store's listing for its messages. A writer announces a ballot, takes over the content of
the highest earlier vote, votes for it, and may write the file only if no higher ballot has appeared. So every
writer that gets that far writes the same content, and one that is killed holds nobody up.
"""

import contextlib
import uuid
from typing import Any

from spark_emb.storage.places import Place

_MOST_BALLOTS = 100
_VOTE = "-vote.json"


def _decided(place: Place, ballots: Place, value: Any) -> Any:
    """None if a higher ballot, or the file itself, came between."""
    highest = max((int(name[:6]) for name in ballots.names() if name[:6].isdigit()), default=0)
    own = f"{highest + 1:06}-{uuid.uuid4().hex}"
    (ballots / f"{own}.json").write_json({})
    names = [name for name in ballots.names() if not name.startswith(".")]
    if any(name[: len(own)] > own for name in names):
        return None
    if votes := [name for name in names if name.endswith(_VOTE)]:
        value = (ballots / max(votes)).read_json()
    (ballots / f"{own}{_VOTE}").write_json(value)
    is_outbid = any(name[: len(own)] > own for name in ballots.names())
    # Ballots are cleared away only once the file exists, so this order of looking misses neither.
    return None if is_outbid or place.exists() else value


def create_once(place: Place, value: dict[str, Any]) -> bool:
    """Whether the file got this value. No two writers may have the same one."""
    if place.files.creates_atomically:
        return place.create_json(value)
    ballots = place.beside("ballots")
    for _ in range(_MOST_BALLOTS):
        with contextlib.suppress(FileNotFoundError):  # a vote that was cleared away
            if not place.exists() and (decided := _decided(place, ballots, value)):
                place.create_json(decided)
        if place.exists():
            ballots.delete()
            return bool(place.read_json() == value)
    raise OSError(f"other jobs keep writing {place}. Try again")
