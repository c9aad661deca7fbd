"""Find the records of the inputs that the store has not trained on."""

import contextlib
import dataclasses
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from spark_emb.engines.interface import Engine, NeedsSparkError, Records
from spark_emb.lake import fingerprints
from spark_emb.lake.fingerprints import NOTHING, Fingerprinted
from spark_emb.lake.listing import Listing
from spark_emb.lake.matching import Matched, Standing, match
from spark_emb.lake.seen import EVERY_RECORD, Holder, spelt
from spark_emb.storage import Place

_DEPENDS_ON_THE_MOMENT = re.compile(r"(?i)\b(current_\w+|curdate|now|localtimestamp|unix_timestamp|rand\w*|select)\b")
_LEAST_SHARE_OF_SKETCH = 1 / 8


def is_unchanged(holder: Holder | None, state: list[int]) -> bool:
    return holder is not None and not holder.is_gone and holder.state == state


def is_exhausted(holder: Holder | None, state: list[int], where: str | None) -> bool:
    """Whether a file can hold no new record."""
    if holder is None or not is_unchanged(holder, state):
        return False
    is_same_filter = holder.where == where and not _DEPENDS_ON_THE_MOMENT.search(where or "")
    return is_same_filter or holder.where in (None, EVERY_RECORD)


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _look_of(name: str, state: list[int]) -> tuple[object, ...]:
    """What a file keeps, by whatever path it is reached."""
    return name.rpartition("/")[2], *state


class _Suspects:
    """Chooses the known files that new records may have come from, without opening any."""

    def __init__(
        self, engine: Engine, listing: Listing, holders: dict[str, Holder], new: Fingerprinted, where: str | None
    ) -> None:
        self._engine, self._listing, self._where = engine, listing, where
        self._met, self._read = set(new.met.tolist()), set(new.names)
        self._new_states = {_look_of(name, listing.files[name].state) for name in new.names if name in listing.plain}
        self._new_folders = {_folder(name) for name in new.names}
        self._lasting_folders = {_folder(name) for name in listing.files if name in holders}
        self._contents: dict[str, Collection[str] | None] = {}

    def _is_gone(self, name: str, holder: Holder) -> bool:
        if name in self._listing.files:
            return False
        if holder.is_gone or holder.table in self._listing.tables:
            return True
        folder, _, file = name.rpartition("/")
        if folder not in self._contents:
            self._contents[folder] = None
            with contextlib.suppress(NeedsSparkError, OSError):  # what cannot be reached has not moved
                self._contents[folder] = set(self._engine.locate(folder).names())
        contents = self._contents[folder]
        return contents is not None and file not in contents

    def standing(self, name: str, holder: Holder) -> Standing | None:
        if name in self._read:
            return Standing.READ_AGAIN if is_unchanged(holder, self._listing.files[name].state) else Standing.LEFT
        sketch, folder = holder.sketch.tolist(), _folder(name)
        share_met = len(self._met.intersection(sketch)) / len(sketch)
        is_near = not holder.is_gone and (folder in self._new_folders or holder.table in self._listing.tables)
        # Under another filter, any share of a file's trained records may be among those that are read now.
        is_comparable = self._where is None or holder.where == self._where
        is_twin = _look_of(name, holder.state) in self._new_states
        is_likely = share_met >= _LEAST_SHARE_OF_SKETCH or (share_met > 0 and not is_comparable)
        if not (is_near or is_twin or is_likely):
            return None
        if self._is_gone(name, holder):
            is_partition = "=" in folder.rpartition("/")[2]
            is_anew = is_partition and folder in self._new_folders and folder not in self._lasting_folders
            is_sure = (is_anew or is_twin or not is_comparable) and not holder.is_gone
            return Standing.REPLACED if is_sure else Standing.LEFT
        if is_twin:
            return Standing.TWIN
        return Standing.STANDS if share_met == 1 else None


@dataclass(frozen=True)
class Increment:
    records: Records  # those that were seen have no text
    files: dict[str, list[int]]  # that have new records, with their size and time
    seen_records: int
    holders: dict[str, Holder]  # that change once the new records are trained on
    read: Fingerprinted
    matched: Matched | None

    def save_fingerprints(self, engine: Engine, seen: Place) -> None:
        self.read.save(engine, seen)
        if self.matched:
            fingerprints.save_parts(engine, self.matched.files, seen, self.matched.batch)


def read_increment(
    engine: Engine, listing: Listing, names: list[str], known: dict[str, Holder], seen: Place, where: str | None
) -> Increment:
    """Reads the listed files `names`."""
    holding = {name: holder for name, holder in known.items() if holder.parts}
    sketched = np.concatenate([NOTHING.sketch, *(holder.sketch for holder in holding.values())])
    new = fingerprints.fingerprint(
        engine, listing.read(names, where), listing.as_given(names), sketched, listing.settings
    )
    suspects, standings = _Suspects(engine, listing, known, new, where), {}
    for name, holder in holding.items() if new.found else ():
        standing = suspects.standing(name, holder)
        if standing and (standing is not Standing.READ_AGAIN or name in new.found):
            standings[name] = standing
    matched = match(engine, new, known, standings, seen) if standings else None
    leftovers = matched.leftovers if matched else {}

    holders = {}
    for name, standing in standings.items():
        if name not in listing.files and standing in (Standing.REPLACED, Standing.LEFT):
            holders[name] = dataclasses.replace(known[name], is_gone=True)
            if left := leftovers.get(name):
                holders[name] = dataclasses.replace(holders[name], parts=left.parts, spelt_sketch=spelt(left.sketch))
    for name in names:
        as_it_was = fingerprints.Found(0, known[name].sketch, known[name].parts) if name in known else NOTHING
        found, listed = new.found.get(name, NOTHING).plus(leftovers.get(name, as_it_was)), listing.files[name]
        holders[name] = Holder(listed.state, where, listed.table, found.parts, spelt(found.sketch))

    seen_by_file = matched.seen if matched else {}
    files = {
        name: listing.files[name].state
        for name, found in new.found.items()
        if found.records > seen_by_file.get(name, 0)
    }
    return Increment(
        matched.records if matched else new.records, files, sum(seen_by_file.values()), holders, new, matched
    )
