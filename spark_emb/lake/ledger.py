"""Which inputs a store has consumed, and which it holds back."""

from dataclasses import dataclass
from typing import Any

from spark_emb.errors import SettingError
from spark_emb.lake.store import Store, run_name

_RECENT_RUNS = 7
Entry = dict[str, Any]


@dataclass(frozen=True)
class Ledger:
    """An entry's `files` map an address to [size, time]; its `ranges` list [table, lowest, highest]."""

    entries: dict[str, Entry]
    lineage: list[Entry]  # from the current version back to the first
    ever_current: set[str | None]
    dropped: set[str]

    @staticmethod
    def of(store: Store, current: str | None) -> "Ledger":
        entries, lineage = store.ledger(), []
        while current:
            lineage.append(entries[current])
            current = entries[current]["parent"]
        return Ledger(entries, lineage, store.ever_current(), store.dropped())

    def attempts(self, run_id: str) -> list[Entry]:
        return sorted(
            (entry for entry in self.entries.values() if entry["run_id"] == run_id), key=lambda e: e["created"]
        )

    def next_name(self, run_id: str) -> str:
        names = (
            run_name(run_id) + (f"~{attempt}" if attempt > 1 else "") for attempt in range(1, len(self.entries) + 2)
        )
        return next(name for name in names if name not in self.entries)

    def consumed_files(self) -> dict[str, list[int]]:
        return {uri: state for entry in self.lineage for uri, state in entry["files"].items()}

    def consumed_ranges(self) -> list[list[str]]:
        return [span for entry in self.lineage for span in entry["ranges"]]

    def set_aside(self) -> list[Entry]:
        """Versions that were rejected or rolled back, and whose inputs no later run has made good."""
        files = self.consumed_files()
        settled = {name for entry in self.lineage for name in (entry["version"], *entry["retried"])}
        return [
            entry
            for name, entry in self.entries.items()
            if name not in settled
            and (entry["reasons"] or name in self.ever_current)
            and (entry["ranges"] or entry["files"].keys() - files.keys())
        ]

    def named(self, run_ids: list[str], option: str) -> list[Entry]:
        for run_id in run_ids:
            if not self.attempts(run_id):
                raise SettingError(f"{option} {run_id}: the store has no such run.")
        return [entry for entry in self.set_aside() if entry["run_id"] in run_ids]

    def waiting(self) -> list[str]:
        """Run ids to retry or drop."""
        return sorted({entry["run_id"] for entry in self.set_aside() if entry["version"] not in self.dropped})

    def recent(self, measure: str) -> list[float]:
        values = (entry["measures"].get(measure) for entry in self.lineage)
        return [value for value in values if value is not None][:_RECENT_RUNS]
