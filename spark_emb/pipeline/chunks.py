"""Tokenize the input once, into bounded chunks that every later pass reads."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.engines.interface import Dataset, Engine, Records
from spark_emb.errors import InputError
from spark_emb.pipeline import posts
from spark_emb.pipeline.sessions import group_events
from spark_emb.pipeline.survey import MIXED_KINDS
from spark_emb.pipeline.tally import Tally
from spark_emb.reading.records import FILE, NOTE, TEXT, Role
from spark_emb.settings import EventSettings
from spark_emb.text.splitting import Splitter
from spark_emb.text.tokenizer import Tokenizer, is_token_arrays
from spark_emb.text.tokens import Tokens

_CHUNK_TOKENS = 6_000_000
_CHUNK_RECORDS = 1_000_000
_CHUNKS, _MENTIONS, _REPORTS = range(3)


@dataclass(frozen=True)
class Text:
    """The whole input as tokens."""

    chunks: Dataset[Tokens]
    tokenizer: Tokenizer
    tally: Tally
    holds_integers: bool  # so that tables can give the words that type again
    release: Callable[[], None]


@dataclass
class _Report:
    tally: Tally = field(default_factory=Tally)
    holds_arrays: set[bool] = field(default_factory=set)
    holds_integers: set[bool] = field(default_factory=set)
    mentions: int = 0
    has_posts: bool = False  # and not merely records with an id


def _chunks_of(
    partition: int, batches: Iterable[pa.RecordBatch], for_texts: Tokenizer, for_arrays: Tokenizer
) -> Iterator[tuple[int, Any]]:
    report, row = _Report(), 0
    batches = map(posts.without_repeated_reposts, batches)
    while True:
        splitter, tokenizer, mentions, first_row = None, for_texts, [], row
        for batch in batches:
            texts = batch[TEXT]
            if texts.null_count == len(texts):  # of either kind, so it must not choose the tokenizer
                nothing = np.zeros(len(texts), np.int64)
                report.tally.note(batch[FILE], batch[NOTE], nothing, nothing > 0)
                mentions.append(posts.mentions_in(batch, nothing, partition, row))
                continue
            report.holds_arrays.add(is_token_arrays(texts.type))
            report.holds_integers.add(is_token_arrays(texts.type) and pa.types.is_integer(texts.type.value_type))
            if splitter is None:
                tokenizer = for_arrays if is_token_arrays(texts.type) else for_texts
                splitter = Splitter(tokenizer.name, tokenizer.stop_words)
            lengths, damaged = splitter.add(texts)
            report.tally.note(batch[FILE], batch[NOTE], lengths, damaged)
            mentions.append(posts.mentions_in(batch, lengths, partition, row))
            row += len(batch)
            if splitter.tokens >= _CHUNK_TOKENS or row - first_row >= _CHUNK_RECORDS:
                break
        if not mentions:
            break
        if len(found := np.concatenate(mentions)):
            report.mentions += len(found)
            report.has_posts |= bool((found["role"] != Role.UNSURE).any())
            yield _MENTIONS, found
        if splitter:
            yield _CHUNKS, tokenizer.join_phrases(splitter.finish())
            report.tally.overlong_tokens += splitter.overlong_tokens
    yield _REPORTS, report


def tokenize(engine: Engine, records: Records, tokenizer: Tokenizer, for_arrays: Tokenizer | None = None) -> Text:
    """If the records turn out to hold token arrays, `for_arrays` takes the tokenizer's place."""
    for_arrays = for_arrays or tokenizer
    shared = engine.broadcast((tokenizer, for_arrays))
    chunks, mentions, reported = records.map(lambda number, own: _chunks_of(number, own, *shared.open())).fork(3)
    reports: list[_Report] = reported.collect()
    kinds = {kind for report in reports for kind in report.holds_arrays}
    if len(kinds) > 1:
        raise InputError(MIXED_KINDS)
    tally = Tally.total(report.tally for report in reports)
    if any(report.has_posts for report in reports):
        count = sum(report.mentions for report in reports)
        chunks, tally.set_aside = posts.once_each(chunks, mentions, count, engine.cluster.slots)
    holds_integers = {kind for report in reports for kind in report.holds_integers} == {True}
    return Text(chunks, for_arrays if True in kinds else tokenizer, tally, holds_integers, reported.release)


def tokenize_records(
    engine: Engine, records: Records, tokenizer: Tokenizer, for_arrays: Tokenizer | None, settings: EventSettings
) -> Text:
    """As `tokenize`, with events grouped first, and bad records checked."""
    if not settings.group_by:
        text = tokenize(engine, records, tokenizer, for_arrays)
        text.tally.check(settings.max_bad_share, settings.encoding)
        return text
    sessions = group_events(records, settings)
    text = tokenize(engine, sessions.records, for_arrays or tokenizer)
    sessions.forget()
    facts = {name: getattr(text.tally, name) for name in ("lone_tokens", "overlong_tokens")}
    return dataclasses.replace(text, tally=dataclasses.replace(sessions.tally, sessions=text.tally.documents, **facts))


def with_phrases(engine: Engine, text: Text, phrases: pa.Table) -> Text:
    shared = engine.broadcast(Tokenizer(phrases=(phrases,)))
    chunks = text.chunks.map(lambda _, own: map(shared.open().join_phrases, own)).keep()
    tokenizer = dataclasses.replace(text.tokenizer, phrases=(*text.tokenizer.phrases, phrases))

    def release() -> None:
        chunks.release()
        text.release()

    return dataclasses.replace(text, chunks=chunks, tokenizer=tokenizer, release=release)
