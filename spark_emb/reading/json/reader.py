"""From a stream to batches: sample the first records, plan, and then pick from every line."""

import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from spark_emb.reading.batches import new_batch
from spark_emb.reading.json.documents import blocks_of_records
from spark_emb.reading.json.gathering import Gatherer
from spark_emb.reading.json.layout import is_json_lines
from spark_emb.reading.json.lines import Block, block_of
from spark_emb.reading.json.picking import LINE_END, SHAPE, Picked
from spark_emb.reading.json.plan import Plan, make_plan
from spark_emb.reading.json.sample import Sample
from spark_emb.reading.records import NO_TEXT, NOTE, TEXT, Request

_MOST_SAMPLED_BYTES = 16 << 20  # of lines that hold no record


def _sampled(name: str, head: bytes, blocks: Iterator[Block]) -> tuple[Sample, Iterator[Block]]:
    """The head serves if it can, so that all pieces of a file are read alike."""
    sample = Sample(name, head if is_json_lines(head) else b"")
    lines = bytearray()
    while sample.needs_more and len(lines) < _MOST_SAMPLED_BYTES and (block := next(blocks, None)):
        lines += memoryview(block.data)[: block.end]
        sample = Sample(name, bytes(lines))
    return sample, itertools.chain([block_of([lines[:-1]])] if lines else [], blocks)


def _unpacked(plan: Plan, data: bytearray, start: int, picked: Picked) -> Block:
    lines: list[bytes | bytearray] = []
    for end, shape in picked.rows[:, [LINE_END, SHAPE]].tolist():
        line, start = data[start:end].rstrip(b"\r\n"), end
        lines += plan.unpacked(line) if 0 <= shape < plan.picker.packed_shapes else [line]
    return block_of(lines)


def _picked(plan: Plan, block: Block, is_unpacked: bool = False) -> Iterator[tuple[bytearray, Picked]]:
    start = 0
    while start < block.end:
        picked = plan.picker.pick(block.data, start, block.end, is_unpacked)
        if picked.has_packed:
            yield from _picked(plan, _unpacked(plan, block.data, start, picked), is_unpacked=True)
        else:
            yield block.data, picked
        start = int(picked.rows[-1, LINE_END])


def _gathered(plan: Plan, blocks: Iterator[Block]) -> Iterator[dict[str, pa.Array]]:
    gatherer = Gatherer(plan)
    for block in blocks:
        for data, picked in _picked(plan, block):
            gatherer.add(data, picked)
            if gatherer.is_full:
                yield gatherer.take()
    if gatherer.count:
        yield gatherer.take()


def read_batches(name: str, stream: Any, head: bytes, request: Request, starts_file: bool) -> Iterator[pa.RecordBatch]:
    sample, blocks = _sampled(name, head, blocks_of_records(name, stream, head, request, starts_file))
    if starts_file:
        sample.check_layout()
    plan = make_plan(sample, request)
    if not plan.expects_text and request.text_column is None and not sample.is_small:
        raise sample.no_text_column(None)

    has_met_text, notes_met = plan.expects_text, set()
    for columns in _gathered(plan, blocks):
        texts, notes = columns.pop(TEXT), columns.pop(NOTE)
        if not has_met_text:
            has_met_text = texts.null_count < len(texts)
            notes_met.update(notes.unique().to_pylist())
        is_lacking = any(column not in columns for column in request.columns)
        yield new_batch(name, texts, notes, columns, request, sample.usual_paths if is_lacking else ())
    if starts_file and not has_met_text and NO_TEXT in notes_met:
        raise sample.no_text_column(request.text_column)
