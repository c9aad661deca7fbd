"""Take fingerprints of what release 0.1.0 trained on, which recorded only file names and ranges of a column."""

from spark_emb.engines.interface import Engine
from spark_emb.errors import SettingError
from spark_emb.lake.increments import read_increment
from spark_emb.lake.ledger import Ledger
from spark_emb.lake.listing import Listing, real_name
from spark_emb.lake.seen import SeenIndex
from spark_emb.storage import Place


def adopt(engine: Engine, listing: Listing, ledger: Ledger, index: SeenIndex, seen: Place) -> list[str]:
    """Nothing is trained. Returns the files whose size had changed, in which new records cannot be told from old."""

    def note_as_seen(names: list[str], where: str | None) -> None:
        increment = read_increment(engine, listing, names, {}, seen, where)
        increment.save_fingerprints(engine, seen)

        index.amend(str(ledger.current), increment.holders, {})

    consumed = {real_name(name): state for name, state in ledger.consumed_files().items()}
    old_files = [name for name in listing.files if name in consumed and name not in index.holders]
    if old_files:
        note_as_seen(old_files, None)
    known_tables = {holder.table for holder in index.holders.values()}
    for name, table in listing.tables.items():
        if name not in known_tables and (ranges := ledger.ranges_of(name)):
            for version in ledger.held_ranges():
                if (run_id := ledger.entries[version]["run_id"]) not in listing.settings.retry:
                    raise SettingError(
                        f"Rows that the run {run_id} read are held back. Pass --retry or --drop with it."
                    )
            if not listing.settings.range_column:
                raise SettingError(
                    f"The store read {name} by ranges of a column. Name it once more, as --range-column."
                )
            within = engine.sql.within_ranges(table.source, table.kind, listing.settings.range_column, ranges)
            if own := [file for file, listed in listing.files.items() if listed.table == name]:
                note_as_seen(own, within)
    return [name for name in old_files if consumed[name][0] != listing.files[name].state[0]]
