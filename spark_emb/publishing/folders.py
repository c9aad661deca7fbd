"""A kind of published folder: what it may replace, and how it is written and found."""

import contextlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from spark_emb.errors import ModelError
from spark_emb.publishing.committing import (
    Commit,
    OvertakenError,
    listed_files,
    read_object,
    stop_earlier_jobs,
    subfolders,
)
from spark_emb.publishing.staging import claim_of, discard, left_beside, staged_beside, staged_inside
from spark_emb.publishing.tickets import Listing, Ticket, ticket_of
from spark_emb.storage import Place, without_secrets

_MOST_LISTINGS = 10


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else without_secrets(str(error)).rstrip(".")


@contextlib.contextmanager
def naming_failures(target: Place, verb: str = "write") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"Cannot {verb} {target}: {_reason(error)}.") from error


def refuse_if_taken(file: Place, overwrite: bool) -> None:
    with naming_failures(file):
        if file.exists() and not overwrite:
            raise ModelError(f"{file} exists. Pass --overwrite, or choose another output.")


def _missing(staged: Place, files: Collection[str]) -> set[str]:
    present = set(staged.names())
    present |= {f"{table}/{name}" for table in subfolders(files) for name in (staged / table).names()}
    return set(files) - present


@dataclass(frozen=True)
class FolderKind:
    """Its manifest comes into view last, says what `format` the folder is, and lists the folder's `files`."""

    noun: str
    manifest_name: str
    format: str

    def manifest(self, folder: Place) -> dict[str, Any] | None:
        """That of the last job to commit. Read its files with `read_listed`."""
        with naming_failures(folder, "read"):
            try:
                return self._look(folder)[1]
            except OSError:  # a reader may have no right to list
                if found := self._first_manifest(folder / self.manifest_name):
                    return found
                raise

    def _first_manifest(self, *places: Place) -> dict[str, Any] | None:
        for place in places:
            if found := read_object(place):
                return found if found.get("format") == self.format else None
        return None

    def _look(self, folder: Place) -> tuple[Listing, dict[str, Any] | None]:
        earlier_names = None
        for _ in range(_MOST_LISTINGS):
            listing, places = Listing(folder), [folder / self.manifest_name]
            if winner := listing.winner:
                is_moving_in = winner.staged.name in listing.names
                places = [winner.manifest, *places] if is_moving_in else [*places, winner.manifest]
            found = self._first_manifest(*places)
            if found or not listing.names or listing.names == earlier_names:
                break
            earlier_names = listing.names  # a writer may have been between two steps
        return listing, found

    def _check_replaceable(self, target: Place, overwrite: bool) -> None:
        listing, earlier = self._look(target)
        names = [name for name in listing.names if name not in listing.owners]
        if earlier is None:
            if names or listing.winner:
                raise ModelError(
                    f"{target} exists and is not a {self.noun}, so it is never replaced. Choose another output."
                )
            return
        if not overwrite:
            raise ModelError(f"{target} already holds a {self.noun}. Pass --overwrite, or choose another output.")
        files = listed_files(listing.tickets, target / self.manifest_name).union(earlier.get("files", ()))
        ours = {self.manifest_name, *(name.partition("/")[0] for name in files)}
        for name in names:
            if name not in ours and not name.startswith(".") and (target / name).names():
                raise ModelError(f"{target} holds {name}, which is no part of the {self.noun}. Move it away first.")

    def check(self, target: Place, overwrite: bool) -> None:
        """Fail now, rather than after the work, if the folder could not be written."""
        with naming_failures(target):
            self._check_replaceable(target, overwrite)
        with self._claimed(target) as staged:
            (staged / "probe").write_json({})
            (staged / "probe").move_to(staged / "moved")

    @contextlib.contextmanager
    def _claimed(self, target: Place) -> Iterator[Place]:
        try:
            with naming_failures(target):
                if target.files.may_swap:
                    with staged_beside(target) as staged:
                        yield staged
                else:
                    with staged_inside(target) as ticket:
                        yield ticket.staged
        except OvertakenError:
            raise ModelError(
                f"Another job wrote {target} while this one ran, so this {self.noun} was dropped. "
                "Give each job its own output, or run this one again."
            ) from None

    @contextlib.contextmanager
    def staging(self, target: Place) -> Iterator[Place]:
        """A folder, not yet made, to write the files into and then `publish`."""
        with naming_failures(target):
            debris = left_beside(target) if target.files.may_swap else []
        with self._claimed(target) as staged:
            yield staged
        for place in debris:
            discard(place)

    def publish(self, staged: Place, target: Place, manifest: dict[str, Any], overwrite: bool) -> None:
        """Call it within `staging`. The names of a table's files must be unique to this run."""
        manifest = {"format": self.format, **manifest}
        ticket = ticket_of(target, staged.name)
        (staged / self.manifest_name).write_json(manifest)
        self._check_replaceable(target, overwrite)
        self._verify(staged, ticket.claim if ticket else claim_of(staged), target, manifest)
        if ticket:
            self._commit(ticket, manifest, overwrite)
        elif not target.files.swap_in(staged.path, target.path, overwrite):
            self._verify(staged, claim_of(staged), target, manifest)
            with staged_inside(target) as ticket:
                for name in [*manifest["files"], self.manifest_name]:
                    (staged / name).move_to(ticket.staged / name)
                self._commit(ticket, manifest, overwrite)

    def _verify(self, staged: Place, claim: Place, target: Place, manifest: dict[str, Any]) -> None:
        missing = _missing(staged, [*manifest["files"], self.manifest_name])
        if not claim.exists():
            raise OvertakenError
        if missing:
            raise ModelError(
                f"Cannot write {target}: {min(missing)} is not among the staged files. "
                "Choose an output that every machine can reach."
            )

    def _commit(self, ticket: Ticket, manifest: dict[str, Any], overwrite: bool) -> None:
        ticket.manifest.write_json(manifest)
        if not overwrite:
            stop_earlier_jobs(ticket)
            self._check_replaceable(ticket.folder, overwrite)
        commit = Commit(ticket, self.manifest_name, manifest["files"])
        try:
            commit.run()
        except OSError as error:
            if not commit.is_made:
                raise
            raise ModelError(
                f"The new {self.noun} is whole in {ticket.folder}, but not all its files could be moved into view: "
                f"{_reason(error)}. Write it again with --overwrite before other tools read it."
            ) from error
