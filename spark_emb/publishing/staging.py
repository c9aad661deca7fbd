"""Where a job writes its files before it commits, and how that place is cleared away."""

import contextlib
import re
import uuid
from collections.abc import Iterator

from spark_emb.publishing.tickets import Listing, Ticket, take_ticket
from spark_emb.storage import Place


def claim_of(staged: Place) -> Place:
    """Of a folder from `staged_beside`. Writing brings a removed folder back, but never its claim."""
    return staged.parent / "claim"


def left_beside(target: Place) -> list[Place]:
    """The staging of jobs that began earlier. They were killed, or will fail once it is gone."""
    pattern = rf"\.{re.escape(target.name)}\.[0-9a-f]{{12}}\.staged(\.[0-9a-f]{{4}})*"
    return [target.parent / name for name in target.parent.names() if re.fullmatch(pattern, name)]


def discard(staging: Place) -> None:
    with contextlib.suppress(OSError):
        (staging / "claim").delete()
        staging.files.discard(staging.path)


def discard_staging(target: Place) -> None:
    for staging in left_beside(target) if target.files.may_swap else ():
        discard(staging)


def has_debris(target: Place) -> bool:
    """Whether a job that was killed may have left files in or beside the folder. Writing it again clears them."""
    return bool(Listing(target).owners or (target.files.may_swap and left_beside(target)))


@contextlib.contextmanager
def staged_beside(target: Place) -> Iterator[Place]:
    staging = target.beside(f"{uuid.uuid4().hex[:12]}.staged")
    staged = staging / "files"
    try:
        claim_of(staged).write_json({})
        yield staged
    finally:
        with contextlib.suppress(OSError):
            staging.delete()


@contextlib.contextmanager
def staged_inside(target: Place) -> Iterator[Ticket]:
    is_new = not target.exists()
    ticket = take_ticket(target)
    try:
        yield ticket
    finally:
        with contextlib.suppress(OSError):
            ticket.claim.delete()
            if ticket not in Listing(target).committed:  # what is committed is for a successor to delete
                ticket.staged.delete()
                winner = Listing(target).winner
                if winner is None or winner < ticket:  # a successor needs the list of our files
                    ticket.manifest.delete()
            if is_new:
                target.delete_if_empty()
