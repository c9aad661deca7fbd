"""What each version was made from, and which inputs are held back."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, cast

from spark_emb.errors import ModelError, SettingError
from spark_emb.lake.store import History, Store, run_name

_RECENT_RUNS = 7


class Measures(TypedDict, total=False):
    """What the checks go by. A store's first version has none."""

    volume: int
    new_words: int
    lost_share: float
    order_signal: float
    topic_signal: float
    finite: bool
    cosine: float
    scores: dict[str, list[float | None]]  # for each file, before and after


class Entry(TypedDict):
    """One version's record, as its JSON file holds it."""

    version: str
    run_id: str
    parent: str | None
    created: float
    files: dict[str, list[int]]  # the size and time of each that gave new records
    where: NotRequired[str | None]
    ranges: list[list[str]]
    retried: list[str]
    measures: Measures
    reasons: list[str]  # for its rejection


def new_entry(version: str, run_id: str, parent: str | None, created: float) -> Entry:
    return Entry(
        version=version, run_id=run_id, parent=parent, created=created,
        files={}, ranges=[], retried=[], measures={}, reasons=[],
    )  # fmt: skip


@dataclass(frozen=True)
class Ledger:
    history: History
    entries: dict[str, Entry]
    lineage: list[Entry]  # from the current version back to the first
    dropped: set[str]

    @staticmethod
    def of(store: Store) -> Ledger:
        history, lineage = store.history(), []
        entries, name = cast(dict[str, Entry], store.ledger()), history.current
        while name:
            if name not in entries:
                raise ModelError(f"{store.place / f'ledger/{name}.json'} is missing. Restore it from a backup.")
            lineage.append(entries[name])
            name = entries[name]["parent"]
        return Ledger(history, entries, lineage, store.dropped())

    @property
    def current(self) -> str | None:
        return self.history.current

    def attempts(self, run_id: str) -> list[Entry]:
        own = (entry for entry in self.entries.values() if entry["run_id"] == run_id)
        return sorted(own, key=lambda entry: entry["created"])

    def promoted_attempt(self, run_id: str) -> Entry | None:
        return next((entry for entry in self.attempts(run_id) if entry["version"] in self.history.ever_current), None)

    def next_name(self, run_id: str) -> str:
        name, attempt = run_name(run_id), 1
        while name in self.entries:
            attempt += 1
            name = f"{run_name(run_id)}~{attempt}"
        return name

    def consumed_files(self) -> dict[str, list[int]]:
        return {file: state for entry in reversed(self.lineage) for file, state in entry["files"].items()}

    def ranges_of(self, table: str) -> list[list[str]]:
        """Release 0.1.0 recorded a table's rows as ranges of a column. These were trained on, or given up."""
        entries = [*self.lineage, *(self.entries[name] for name in self.dropped if name in self.entries)]
        return [span[1:] for entry in entries for span in entry["ranges"] if span[0] == table]

    def held_ranges(self) -> list[str]:
        """The versions of release 0.1.0 whose rows of a table are held back."""
        settled = {name for entry in self.lineage for name in (entry["version"], *entry["retried"])} | self.dropped
        return [
            name
            for name, entry in self.entries.items()
            if entry["ranges"] and name not in settled and (entry["reasons"] or name in self.history.ever_current)
        ]

    def held_back(self) -> dict[str, dict[str, list[int]]]:
        """By version, the files of those that were rejected or rolled back, unless a later run has trained on them."""
        in_lineage = {entry["version"] for entry in self.lineage}
        last_read = {file: entry["created"] for entry in reversed(self.lineage) for file in entry["files"]}
        held = {}
        for name, entry in self.entries.items():
            if name not in in_lineage and (entry["reasons"] or name in self.history.ever_current):
                files = {
                    file: state for file, state in entry["files"].items() if last_read.get(file, 0) < entry["created"]
                }
                if files:
                    held[name] = files
        return held

    def named(self, run_ids: list[str], option: str) -> list[str]:
        """The versions of some runs whose files are held back."""
        for run_id in run_ids:
            if not self.attempts(run_id):
                raise SettingError(f"{option} {run_id}: the store has no such run.")
        return [name for name in [*self.held_back(), *self.held_ranges()] if self.entries[name]["run_id"] in run_ids]

    def waiting(self) -> dict[str, list[str]]:
        """The run ids to retry or drop, each with its files."""
        files: dict[str, set[str]] = {}
        for name, held in self.held_back().items():
            if name not in self.dropped:
                files.setdefault(self.entries[name]["run_id"], set()).update(held)
        return {run_id: sorted(files[run_id]) for run_id in sorted(files)}

    def recent(self, measure: str) -> list[float]:
        values: Any = (entry["measures"].get(measure) for entry in self.lineage)
        return [value for value in values if value is not None][:_RECENT_RUNS]
