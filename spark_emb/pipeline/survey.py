"""Read records once and keep them, learning on the way which columns they have."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.engines.interface import Records
from spark_emb.errors import InputError, suggestion
from spark_emb.reading.batches import KNOWN_COLUMNS, compacted
from spark_emb.reading.columns import listed
from spark_emb.reading.records import FILE, NOTE, OWN_COLUMNS, TEXT
from spark_emb.text.tokenizer import is_token_arrays

MIXED_KINDS = "Some inputs hold text and others token arrays. Give one kind, or pass --text-column."
_NUMBER = r"^\s*[-+]?(\d{1,28}(\.\d*)?|\.\d+)\s*$"


@dataclass
class Survey:
    """Of one partition, or of all."""

    schemas: set[pa.Schema] = field(default_factory=set)
    records: Counter[str] = field(default_factory=Counter)  # by file
    columns: dict[str, set[str]] = field(default_factory=dict)  # that each file with any text has
    others: set[str] = field(default_factory=set)  # names that can be suggested
    not_numbers: set[str] = field(default_factory=set)
    holds_arrays: set[bool] = field(default_factory=set)

    def note(self, batch: pa.RecordBatch, perhaps_numbers: Sequence[str]) -> None:
        further = {name for name in batch.schema.names if name not in OWN_COLUMNS}
        self.schemas.add(batch.schema.remove_metadata())
        self.others.update(json.loads((batch.schema.metadata or {}).get(KNOWN_COLUMNS, "[]")))
        self.records.update({file["values"]: file["counts"] for file in batch[FILE].value_counts().to_pylist()})
        for file in batch[FILE].filter(batch[TEXT].is_valid()).unique().to_pylist():
            self.columns.setdefault(file, set()).update(further)
            self.holds_arrays.add(is_token_arrays(batch[TEXT].type))
        for name in further.intersection(perhaps_numbers):
            values = batch[name].filter(batch[NOTE].is_null())  # a malformed row's cells may have shifted
            if values.type != pa.string() or pc.match_substring_regex(values, _NUMBER).false_count:
                self.not_numbers.add(name)

    @staticmethod
    def total(parts: Iterable[Survey]) -> Survey:
        total = Survey()
        for part in parts:
            total.schemas |= part.schemas
            total.records.update(part.records)
            total.others |= part.others
            total.not_numbers |= part.not_numbers
            total.holds_arrays |= part.holds_arrays
            for file, names in part.columns.items():
                total.columns.setdefault(file, set()).update(names)
        if len(total.holds_arrays) > 1:
            raise InputError(MIXED_KINDS)
        return total

    def has(self, name: str) -> bool:
        return any(name in schema.names for schema in self.schemas)

    def lacking(self, name: str, subject: str = "The input") -> InputError:
        known = sorted(self.others)
        columns = f" Its columns include {listed(known)}." if known else ""
        return InputError(f'{subject} has no column "{name}".{suggestion(name, known)}{columns}')


def surveyed(records: Records, perhaps_numbers: Sequence[str] = ()) -> tuple[Records, list[Survey]]:
    """The kept records, and a survey of each partition."""

    def look(_: int, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
        survey = Survey()
        for batch in batches:
            survey.note(batch, perhaps_numbers)
            yield 0, compacted(batch)
        yield 1, survey

    kept, surveys = records.map(look).fork(2)
    return kept, surveys.collect()
