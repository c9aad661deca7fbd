"""Read only the part of the inputs that is new."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from spark_emb.engines.interface import Engine, Records
from spark_emb.errors import SettingError
from spark_emb.pipeline.sources import TABLE_FORMATS, read_files, request_of
from spark_emb.pipeline.tally import Tally
from spark_emb.reading.files import InputFile
from spark_emb.settings import RefreshSettings
from spark_emb.storage import Place, Uri


@dataclass
class Increment:
    parts: list[Records] = field(default_factory=list)
    files: dict[str, list[int]] = field(default_factory=dict)
    ranges: list[list[str]] = field(default_factory=list)

    def files_read(self, tally: Tally) -> dict[str, list[int]]:
        """A file that --where passed over entirely is still new."""
        read = {file for file, _ in tally.outcomes}
        return {name: state for name, state in self.files.items() if name in read}


def read_increment(
    engine: Engine,
    inputs: Sequence[Uri],
    store: Place,
    settings: RefreshSettings,
    is_new: Callable[[str, list[int]], bool],
    old_ranges: Sequence[list[str]],
) -> Increment:
    listed: list[InputFile] = []
    request, kind = request_of(settings), settings.format
    if kind in TABLE_FORMATS:
        tables = {engine.sql.full_name(name, kind): engine.sql.open_table(name, kind) for name in inputs}
    else:
        listed = engine.list_files(inputs, [store])
        tables = {str(file): engine.sql.open_table(file.uri, file.table_format) for file in listed if file.table_format}
    files = [file for file in listed if not file.table_format and is_new(str(file), [file.size, file.modified])]
    increment = Increment(files={str(file): [file.size, file.modified] for file in files})
    if files:
        increment.parts.append(read_files(engine, files, request, settings.where))
    for name, table in tables.items():
        if not settings.range_column:
            raise SettingError(
                f"To tell the new rows of {name} from the old, pass --range-column, such as a load time."
            )
        old = [span[1:] for span in old_ranges if span[0] == name]
        rows, spans = engine.sql.new_rows(table, settings.range_column, old, settings.where)
        if spans:
            increment.parts.append(engine.sql.read_frame(rows, name, request, None))
            increment.ranges += [[name, *span] for span in spans]
    return increment
