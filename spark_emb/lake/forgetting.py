"""Remove words from a model, or from everything in a store. Each step can be repeated, by this job or the next."""

import contextlib
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow.parquet as pq

from spark_emb.embedding.folder import read_manifest
from spark_emb.embedding.forgetting import Forgotten, without
from spark_emb.embedding.model import read_embedding
from spark_emb.engines.choosing import run_job
from spark_emb.engines.interface import Engine, NeedsSparkError
from spark_emb.errors import ModelError, SettingError
from spark_emb.lake.store import Store, json_names, read_objects, split_version
from spark_emb.publishing import has_debris
from spark_emb.settings import RunSettings
from spark_emb.storage import Place, Uri, locate
from spark_emb.text.tokenizer import Tokenizer

_ATTEMPTS = 5


class _ListGrewError(ModelError):
    """Another job is forgetting words too."""


def forgotten_by(store: Store) -> Forgotten:
    names = json_names(store.forgotten)
    lists = dict(zip(names, read_objects(store.forgotten, names), strict=True))
    for name, content in lists.items():
        if "digests" not in content:
            raise ModelError(f"{store.forgotten / name}.json is damaged. Delete it, and forget its words again.")
    return Forgotten(frozenset(digest for content in lists.values() for digest in content["digests"]))


def _rewrite(place: Place, listed: Callable[[], Forgotten], clear_debris: bool) -> int | None:
    """The words that went, or None if the model needed no writing."""
    forgotten, before = listed(), read_embedding(place)
    after = without(before, forgotten)
    if after is before and not (clear_debris and has_debris(place)):
        return None

    def check_list(staged: Place, run: str) -> dict[str, str]:
        """From here on, a job that lists more words will overtake this one."""
        if listed() != forgotten:
            raise _ListGrewError(f"Other jobs keep changing {place}. Run this one again.")
        return {}

    after.save(place, overwrite=True, write_others=check_list)
    return len(before) - len(after)


def _clean_model(place: Place, listed: Callable[[], Forgotten], is_wanted: Callable[[], bool] = lambda: True) -> int:
    """Until it is seen to be clean, since a job that knew fewer words may have written it meanwhile."""
    removed, failures, clear_debris = 0, 0, True
    while is_wanted():
        try:
            count = _rewrite(place, listed, clear_debris)
        except ModelError:
            failures += 1
            if failures == _ATTEMPTS:
                raise
            continue
        if count is None:
            break
        removed, clear_debris = removed + count, False
    return removed


def _clean_pending(store: Store, name: str, has_phrases: bool) -> None:
    """If a job that knew fewer words writes it last, that job finds the longer list and writes it again."""
    with contextlib.suppress(FileNotFoundError):
        while True:
            with store.pending(name).reading() as local:
                counts = pq.ParquetFile(local).read()
            is_forgotten = forgotten_by(store).among(counts["word"], has_phrases)
            if not is_forgotten.any():
                return
            store.write_pending(name, counts.filter(~is_forgotten))


def forget_in_store(store: Store, words: Sequence[str]) -> dict[str, int]:
    """Returns how many words each version lost."""
    described = read_manifest(store.existing_version(store.current()))["tokenizer"]
    asked = Forgotten.of(words, Tokenizer(described["name"]))
    if unlisted := asked.digests - forgotten_by(store).digests:
        (store.forgotten / f"{uuid.uuid4().hex}.json").write_json({"digests": sorted(unlisted)})
    # A refresh that claims its version from now on will see the list. One that has claimed it already must not finish.
    store.retire(lambda _: [name for name in store.ledger() if not store.holds(name)])
    removed = {}
    for name in store.versions():

        def is_wanted(name: str = name) -> bool:
            return store.holds(name) and name not in store.history().retired

        removed[name] = _clean_model(store.version(name), lambda: forgotten_by(store), is_wanted)
    for name in store.versions_with_pending():
        _clean_pending(store, name, described["phrase_passes"] > 0)
    store.discard_pending_drafts()
    store.retire(lambda _: ())  # a version that was pruned while it was written again
    return {name: count for name, count in removed.items() if count}


def _publish_again(engine: Engine, store: Store) -> list[str]:
    """Every table that a version was published to."""
    manifests = [read_manifest(store.version(name)) for name in store.versions() if store.holds(name)]
    chosen = [manifest.get("refresh", {}) for manifest in manifests]
    tables = {each["publish_table"]: each["publish_format"] for each in chosen if each.get("publish_table")}
    tables |= store.published_tables()
    for table, table_format in tables.items():
        current = str(store.current())
        engine.sql.publish(store.version(current) / "vectors", current, table, table_format, erase_history=True)
    return sorted(tables)


def forget(target: Uri, words: Sequence[str], settings: RunSettings) -> dict[str, Any]:
    if not words:
        raise SettingError("Name the words to forget, or pass --words with a file of them.")
    removed: dict[str, int] = {}

    def job(engine: Engine) -> dict[str, Any]:
        def find(uri: Uri) -> Place:
            with contextlib.suppress(NeedsSparkError):
                return engine.locate(uri)
            return locate(uri)  # object stores need no Spark

        store, version = split_version(target, find)
        if version:
            raise SettingError(f"A word is forgotten in all versions or none. Name the store: {store}.")
        if store is None:
            place = find(target)
            asked = Forgotten.of(words, Tokenizer(read_manifest(place)["tokenizer"]["name"]))
            return {"removed": {str(place): _clean_model(place, lambda: asked)}, "tables": []}
        removed.update(forget_in_store(store, words))
        return {"removed": removed, "tables": _publish_again(engine, store)}

    return run_job(job, settings, target)
