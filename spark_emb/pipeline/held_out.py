"""Read held-out events, or documents, as the pairs of an item and the one after it."""

import dataclasses
import re
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.analysis.evaluation import Successions, read_items
from spark_emb.engines.interface import Engine
from spark_emb.errors import InputError
from spark_emb.pipeline.chunks import tokenize_records
from spark_emb.pipeline.sources import Inputs, read
from spark_emb.pipeline.tally import described
from spark_emb.progress import Progress
from spark_emb.reading.arrays import from_numpy
from spark_emb.settings import EventSettings
from spark_emb.storage import Place, Uri
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.text.tokens import Tokens

_MOST_PAIRS = 200_000
_HEADER_CHARACTERS = 200


def _pairs_in(chunk: Tokens, share: float) -> tuple[pa.Array, pa.Array]:
    """An item that follows itself says nothing of its neighbours."""
    is_pair = chunk.ids[1:] != chunk.ids[:-1]
    is_pair[chunk.offsets[(chunk.offsets > 0) & (chunk.offsets < len(chunk.ids))] - 1] = False
    places = np.flatnonzero(is_pair & (np.random.default_rng(0).random(len(is_pair)) < share))
    return chunk.words.take(from_numpy(chunk.ids[places])), chunk.words.take(from_numpy(chunk.ids[places + 1]))


def as_trained(settings: EventSettings, info: dict[str, Any]) -> EventSettings:
    """With the model's own columns, where the settings name none."""
    trained = info.get("settings", {})
    if not trained.get("group_by"):
        return settings
    names = ("text_column", "group_by", "order_by", "gap")
    return dataclasses.replace(settings, **{name: getattr(settings, name) or trained.get(name) for name in names})


def read_successions(engine: Engine, source: Any, tokenizer: Tokenizer, settings: EventSettings) -> Successions:
    text = tokenize_records(engine, read(engine, source, settings), tokenizer, tokenizer, settings)
    Progress(settings.quiet).say(described(text.tally.summary()))
    share = _MOST_PAIRS / max(text.tally.tokens, 1)
    parts = text.chunks.each(lambda chunk: _pairs_in(chunk, share)).collect()
    text.release()
    if not sum(len(first) for first, _ in parts):
        raise InputError("In the held-out input no item follows another. If its rows are events, pass --group-by.")
    return Successions(*(pa.concat_arrays(side).to_pylist() for side in zip(*parts, strict=True)))


def _is_a_test_of_words(file: Place, settings: EventSettings) -> bool:
    """Events in three columns look like rated pairs, so the file must also name none of the events' columns."""
    try:
        read_items(file)
    except InputError:
        return False
    with file.reading() as local, local.open(encoding="utf-8-sig") as text:
        first_words = set(re.findall(r"\w+", text.read(_HEADER_CHARACTERS).lower()))
    return not first_words & {str(name).lower() for name in (settings.text_column, *settings.event_columns)}


def events_if_any(engine: Engine, file: Uri, tokenizer: Tokenizer, settings: EventSettings) -> Successions | None:
    """None unless the settings group events. Also None for a file of analogies or rated pairs."""
    if not settings.group_by:
        return None
    try:
        return read_successions(
            engine, Inputs([file]), tokenizer, dataclasses.replace(settings, format=None, where=None)
        )
    except InputError as error:
        if "has no column" in str(error) and _is_a_test_of_words(engine.locate(file), settings):
            return None
        raise
