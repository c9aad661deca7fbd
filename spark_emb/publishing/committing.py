"""Commit a ticket, and bring its files into view in place of those of earlier jobs."""

import contextlib
from collections.abc import Iterable
from typing import Any

from spark_emb.publishing.tickets import Listing, Ticket
from spark_emb.storage import Place

_ATTEMPTS = 3


class OvertakenError(Exception):
    """A job that began later has taken over the folder."""


def read_object(place: Place) -> dict[str, Any] | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, RecursionError):
        found = place.read_json()
        if isinstance(found, dict):
            return found
    return None


def listed_files(tickets: Iterable[Ticket], manifest: Place) -> set[str]:
    """Every file that these jobs, or the one whose manifest is in view, may have moved into view."""
    # A job's own manifest goes only after it has become the folder's, so the folder's is read last.
    places = [*(ticket.manifest for ticket in tickets), manifest]
    names = {name for place in places for name in (read_object(place) or {}).get("files", ())}
    return {name for name in names if not {"", ".", ".."} & set(name.split("/"))}  # only what lies inside


def subfolders(names: Iterable[str]) -> set[str]:
    return {name.rpartition("/")[0] for name in names if "/" in name}


def stop_earlier_jobs(ticket: Ticket) -> None:
    """After this, each of them has committed or never will."""
    listing = Listing(ticket.folder)
    if ticket.claim.name not in listing.names:
        raise OvertakenError
    for earlier in listing.before(ticket):
        earlier.claim.delete()


class Commit:
    def __init__(self, ticket: Ticket, manifest_name: str, files: Iterable[str]) -> None:
        self._ticket, self._folder = ticket, ticket.folder
        self._manifest_name, self._files = manifest_name, list(files)
        self._followed_unfinished = False
        self.is_made = False

    def run(self) -> None:
        """Every step can be repeated, so one failed request does not leave the folder half moved."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                self._commit()
                self._remove_predecessors()
                self._move_into_view()
                break
            except OvertakenError:
                self._restore_manifest()
                raise
            except OSError:
                if attempt == _ATTEMPTS:
                    raise
        with contextlib.suppress(OSError):
            self._tidy()

    def _commit(self) -> None:
        if not self._ticket.commit.exists():
            if self.is_made or not self._ticket.claim.exists():
                raise OvertakenError
            self._ticket.claim.move_to(self._ticket.commit)
        self.is_made = True

    def _listing_as_winner(self) -> Listing:
        listing = Listing(self._folder)
        if listing.winner != self._ticket:
            raise OvertakenError
        return listing

    def _remove_predecessors(self) -> None:
        listing = self._listing_as_winner()
        if len(listing.committed) > 1:
            self._followed_unfinished = True
        predecessors = listing.before(self._ticket)
        for ticket in predecessors:
            ticket.revoke()
        old = listed_files([*predecessors, self._ticket], self._folder / self._manifest_name)
        old |= {f"{table}/{name}" for table in subfolders(old) for name in (self._folder / table).names()}
        self._listing_as_winner()  # so nothing in `old` is a successor's, however late it is deleted
        for name in sorted(old.difference(self._files)):
            (self._folder / name).delete()
        for table in sorted(subfolders(old) - subfolders(self._files)):
            (self._folder / table).delete_if_empty()
        for name, owner in listing.owners.items():
            if owner in predecessors:
                (self._folder / name).delete()

    def _move_into_view(self) -> None:
        for name in [*self._files, self._manifest_name]:
            try:
                (self._ticket.staged / name).move_to(self._folder / name)
            except OSError:
                if (self._ticket.staged / name).exists():
                    raise
                self._listing_as_winner()  # then it was an earlier attempt that moved it
                if not (self._folder / name).exists():
                    raise

    def _tidy(self) -> None:
        self._ticket.staged.delete()
        # Some stores rename by first deleting the target. A stalled predecessor may thus yet delete our manifest.
        if not self._followed_unfinished:
            self._ticket.claim.delete()
            self._ticket.commit.delete()
            self._ticket.manifest.delete()

    def _restore_manifest(self) -> None:
        """Our last move may have deleted the successor's manifest."""
        with contextlib.suppress(OSError):
            winner = Listing(self._folder).winner
            if winner and not (winner.staged / self._manifest_name).exists():
                (self._folder / self._manifest_name).create_json(winner.manifest.read_json())
