"""Add a version to a store, so that a kill or a rival at any step leaves readers on a whole one."""

import time
from collections.abc import Callable
from typing import Any, cast

import pyarrow as pa

from spark_emb.embedding.forgetting import Forgotten
from spark_emb.errors import ModelError
from spark_emb.lake.forgetting import forgotten_by
from spark_emb.lake.ledger import Entry, Ledger, new_entry
from spark_emb.lake.store import Store
from spark_emb.storage import Place

PROMOTED, REJECTED, UNCHANGED, OUTDATED, FAILED = "promoted", "rejected", "unchanged", "outdated", "failed"


def claim(store: Store, ledger: Ledger, run_id: str, **facts: Any) -> Entry:
    entry = new_entry(ledger.next_name(run_id), run_id, ledger.current, time.time())
    entry.update(cast(Entry, facts))
    store.create()
    store.claim(entry["version"], dict(entry))
    return entry


def fill(store: Store, name: str, known: Forgotten, pending: pa.Table, write: Callable[[Place], None]) -> None:
    """Write a claimed version, unless words were forgotten since the run learnt which are."""
    if forgotten_by(store) != known:
        return
    try:
        store.write_pending(name, pending)
        write(store.version(name))
    except ModelError, OSError:
        if name not in store.history().retired:
            raise


def decide(store: Store, entry: Entry) -> str:
    name, history = entry["version"], store.history()
    if name in history.ever_current:
        return PROMOTED
    is_whole = name not in history.retired and store.holds(name)
    if is_whole and entry["reasons"]:
        store.keep_only_pending_of(history.current, name)
        return REJECTED
    if is_whole and store.advance(entry["parent"], name):
        store.keep_only_pending_of(name)
        return PROMOTED
    if name in store.history().retired:
        store.delete_version(name)
    return REJECTED if entry["reasons"] else OUTDATED
