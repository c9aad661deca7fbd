"""The files that a refresh's inputs consist of. A table counts as its current data files, which its own log names."""

import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spark_emb.engines.interface import Engine, Records
from spark_emb.pipeline.sources import TABLE_FORMATS, read_files, request_of
from spark_emb.reading.files import InputFile
from spark_emb.reading.records import ID_NAMES
from spark_emb.settings import RefreshSettings
from spark_emb.storage import Place, Uri


def real_name(name: str) -> str:
    return os.path.realpath(name) if name.startswith("/") else name


class Listed(NamedTuple):
    state: list[int]  # size and time
    table: str | None = None


class Table(NamedTuple):
    source: Uri
    kind: str
    has_files: bool  # a view has none, so it counts as one file that always changes


@dataclass
class Listing:
    engine: Engine
    settings: RefreshSettings
    files: dict[str, Listed]
    plain: dict[str, InputFile]
    tables: dict[str, Table]

    @staticmethod
    def of(engine: Engine, inputs: Sequence[Uri], store: Place, settings: RefreshSettings) -> Listing:
        listing, kind = Listing(engine, settings, {}, {}, {}), settings.format
        if kind in TABLE_FORMATS:
            for source in inputs:
                listing._add_table(engine.sql.full_name(source, kind), source, kind)
            return listing
        for file in engine.list_files(inputs, [store]) if inputs else ():
            if file.table_format:
                listing._add_table(str(file), file.uri, file.table_format)
            else:
                name = real_name(str(file))
                listing.files[name], listing.plain[name] = Listed([file.size, file.modified]), file
        return listing

    def _add_table(self, name: str, source: Uri, kind: str) -> None:
        files = self.engine.sql.data_files(source, kind)
        self.tables[name] = Table(source, kind, files is not None)
        if files is None:
            files = {name: [0, time.time_ns()]}
        self.files |= {file: Listed(state, name) for file, state in files.items()}

    def as_given(self, names: Collection[str]) -> dict[str, str]:
        """A file is known by where it really is, and its records by the way that the input took to it."""
        return {name: str(self.plain.get(name, name)) for name in names}

    def worth_opening(self, names: Collection[str], where: str | None) -> list[str]:
        """Without those whose key=value folders the filter rules out."""
        plain = [self.plain[name] for name in names if name in self.plain]
        chosen = set(self.engine.sql.choose_files(plain, where) if where and plain else plain)
        return [name for name in names if name not in self.plain or self.plain[name] in chosen]

    def read(self, names: Collection[str], where: str | None) -> Records:
        request, parts = request_of(self.settings, ID_NAMES), []
        if plain := [self.plain[name] for name in names if name in self.plain]:
            parts.append(read_files(self.engine, plain, request, where))
        for name, table in self.tables.items():
            if own := [file for file in names if self.files[file].table == name]:
                sql = self.engine.sql
                if table.has_files:
                    parts.append(sql.read_data_files(table.source, table.kind, own, request, where))
                else:
                    parts.append(sql.read_frame(sql.open_table(table.source, table.kind), name, request, where))
        return self.engine.union(parts)
