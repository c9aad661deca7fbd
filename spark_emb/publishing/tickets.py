"""The hidden files by which the writers of one folder are put in order, with neither locks nor atomic renames.

.spark-emb-N-ID.claim   the job may still commit; another job takes that right away by deleting the file
.spark-emb-N-ID.staged  its files, until they are moved into view
.spark-emb-N-ID.json    its manifest
.spark-emb-N-ID.commit  its claim, moved here. The highest N that has one is the folder's content.
"""

import contextlib
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from spark_emb.storage import Place

_NAME = re.compile(r"\.+spark-emb-(\d+)-([0-9a-f]{12})\.")  # a draft has one more dot


@dataclass(frozen=True, order=True)
class Ticket:
    number: int
    job: str
    folder: Place = field(compare=False)

    def _file(self, suffix: str) -> Place:
        return self.folder / f".spark-emb-{self.number}-{self.job}.{suffix}"

    @property
    def claim(self) -> Place:
        return self._file("claim")

    @property
    def staged(self) -> Place:
        return self._file("staged")

    @property
    def manifest(self) -> Place:
        return self._file("json")

    @property
    def commit(self) -> Place:
        return self._file("commit")

    def revoke(self) -> None:
        """After this, its job can neither commit nor move a file into view."""
        for place in (self.claim, self.commit, self.staged):
            place.delete()


def ticket_of(folder: Place, name: str) -> Ticket | None:
    found = _NAME.match(name)
    return Ticket(int(found[1]), found[2], folder) if found else None


class Listing:
    """A folder at one moment. Numbers are used again once a folder is idle, so compare only within a listing."""

    def __init__(self, folder: Place) -> None:
        self.folder, self.names = folder, folder.names()
        self.owners = {name: ticket for name in self.names if (ticket := ticket_of(folder, name))}
        self.tickets = sorted(set(self.owners.values()))
        self.committed = [ticket for ticket in self.tickets if ticket.commit.name in self.names]
        self.winner = self.committed[-1] if self.committed else None

    def before(self, ticket: Ticket) -> list[Ticket]:
        return [other for other in self.tickets if other < ticket]


def take_ticket(folder: Place) -> Ticket:
    """One with a higher number than every other in the folder."""
    while True:
        highest = max((other.number for other in Listing(folder).tickets), default=0)
        ticket = Ticket(highest + 1, uuid.uuid4().hex[:12], folder)
        ticket.claim.write_json({})
        if all(other == ticket or other.number < ticket.number for other in Listing(folder).tickets):
            return ticket
        ticket.claim.delete()


def read_listed[Read](folder: Place, name: str, read: Callable[[Path], Read]) -> Read:
    """Read a file that the folder's manifest lists, whether or not it has been moved into view."""

    def read_from(parent: Place) -> Read:
        with (parent / name).reading() as local:
            return read(local)

    with contextlib.suppress(FileNotFoundError):
        return read_from(folder)
    if winner := Listing(folder).winner:
        with contextlib.suppress(FileNotFoundError):
            return read_from(winner.staged)
    return read_from(folder)  # it may have moved between the two tries
