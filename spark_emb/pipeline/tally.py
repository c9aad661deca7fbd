"""Account for every record: used, or skipped for a reason. Stop if a file has too many bad ones."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.errors import InputError
from spark_emb.reading.records import EMPTY, MALFORMED, NO_TEXT, NULL, REPAIRED, UNCLOSED, USED

NO_ITEM, NO_KEY, NO_TIME, UNREADABLE_TIME = "null item", "null key", "null time", "unreadable time"
NO_COLUMN = "no key or time column"
_FEW = 5  # bad records that even a small file may have, if they are under a quarter of it
_FAULTS = {
    REPAIRED: "are not valid {encoding} text. Pass --encoding with the file's own, such as cp1252 or utf-16",
    MALFORMED: "are malformed: broken JSON, or more fields than columns. If the file is of another kind, pass --format",
    NO_TEXT: "have no text field. If the field has another name there, pass --text-column",
    NULL: "have a null text. If the column has another name there, pass --text-column",
    UNCLOSED: "open a quote that swallows the rows after it. Mend the file, or pass --format text",
    NO_COLUMN: "lack a column that --group-by or --order-by names",
    UNREADABLE_TIME: "have an --order-by that is neither a number nor a time such as 2011-12-31 23:59:00",
}
_FAULTS_ONLY_IF_IN_ALL = (NULL, NO_COLUMN)


@dataclass
class Tally:
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by file and outcome
    repaired: Counter[str] = field(default_factory=Counter)
    set_aside: Counter[str] = field(default_factory=Counter)  # by reason, of the records that were used at first
    overlong_tokens: int = 0
    tokens: int = 0
    lone_tokens: int = 0  # that are a whole document
    sessions: int | None = None  # that the records make up, if they are events
    unknown_tokens: int = 0
    cut_texts: int = 0

    def note(self, files: pa.Array, notes: pa.Array, lengths: np.ndarray, damaged: np.ndarray) -> None:
        """`notes` holds what the reader said of each record, if anything."""
        self.tokens += int(lengths.sum())
        self.lone_tokens += int(np.count_nonzero(lengths == 1))
        files, notes = files.dictionary_encode(), notes.fill_null(USED).dictionary_encode()
        names = [*notes.dictionary.to_pylist(), USED, EMPTY]
        codes, origins = notes.indices.to_numpy().astype(np.int64), files.indices.to_numpy().astype(np.int64)
        damaged = damaged | np.equal(names, REPAIRED)[codes]
        readable = np.isin(names, [USED, REPAIRED])[codes]
        codes[readable] = np.where(lengths[readable] > 0, len(names) - 2, len(names) - 1)
        shape = len(files.dictionary), len(names)
        counts = np.bincount(origins * shape[1] + codes, minlength=shape[0] * shape[1]).reshape(shape)
        repairs = np.bincount(origins[damaged], minlength=shape[0])
        for file, row, repaired in zip(files.dictionary.to_pylist(), counts.tolist(), repairs.tolist(), strict=True):
            self.repaired[file] += repaired
            for name, count in zip(names, row, strict=True):
                self.outcomes[file, name] += count

    @staticmethod
    def total(parts: Iterable[Tally]) -> Tally:
        total = Tally()
        for part in parts:
            total.outcomes.update(part.outcomes)
            total.repaired.update(part.repaired)
            total.overlong_tokens += part.overlong_tokens
            total.tokens += part.tokens
            total.lone_tokens += part.lone_tokens
            total.unknown_tokens += part.unknown_tokens
            total.cut_texts += part.cut_texts
        return total

    def check(self, max_bad_share: float, encoding: str) -> None:
        records: Counter[str] = Counter()
        for (file, _), count in self.outcomes.items():
            records[file] += count
        for file, total in sorted(records.items()):
            for fault, advice in _FAULTS.items():
                bad = self.repaired[file] if fault == REPAIRED else self.outcomes[file, fault]
                allowed = max(max_bad_share * total, min(_FEW, total // 4), 1)
                if fault in _FAULTS_ONLY_IF_IN_ALL:
                    allowed = max(total - 1, _FEW)
                elif fault == UNCLOSED:
                    allowed = 0
                if max_bad_share < 1 and bad > allowed:
                    raise InputError(
                        f"{file}: {bad:,} of {total:,} records {advice.format(encoding=encoding.upper())}. "
                        "To go on regardless, raise --max-bad-share."
                    )

    @property
    def documents(self) -> int:
        if self.sessions is not None:
            return self.sessions
        readable = sum(count for (_, outcome), count in self.outcomes.items() if outcome in (USED, EMPTY, NULL))
        return readable - self.set_aside.total()

    def summary(self) -> dict[str, Any]:
        totals: Counter[str] = Counter()
        for (_, outcome), count in self.outcomes.items():
            totals[outcome] += count
        totals[USED] -= self.set_aside.total()
        totals.update(self.set_aside)
        return {
            "read": totals.total(),
            "used": totals.pop(USED, 0),
            "skipped": dict((+totals).most_common()),
            "repaired": self.repaired.total(),
            "overlong_tokens": self.overlong_tokens,
        } | ({} if self.sessions is None else {"sessions": self.sessions})


def described(summary: dict[str, Any]) -> str:
    parts = [f"Read {summary['read']:,} records and used {summary['used']:,}."]
    if "sessions" in summary:
        parts.append(f"They form {summary['sessions']:,} sessions.")
    if summary["skipped"]:
        parts.append(f"Skipped: {', '.join(f'{count:,} {reason}' for reason, count in summary['skipped'].items())}.")
    if summary["repaired"]:
        parts.append(f"Replaced invalid characters in {summary['repaired']:,}.")
    if summary["overlong_tokens"]:
        parts.append(f"Dropped {summary['overlong_tokens']:,} overlong tokens.")
    return " ".join(parts)
