"""The scanner against `json.loads`."""

import json
import os
import random
import re
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as some

from spark_emb.reading.json.flattening import flattened
from spark_emb.reading.json.lines import block_of
from spark_emb.reading.json.picking import FIRST_SPAN, SHAPE, TEXT_END, Picker
from spark_emb.reading.json.shapes import Shape

PATHS = ("a",), ("a", "b"), ("a", "b", "a"), ("é\\",), ("",)
ABSENT = object()

strings = some.text() | some.text('\\"{}[]:, ab\n😀\ud83d', max_size=150)
keys = some.sampled_from(["a", "b", "A", "ab", "é\\", "", "text"]) | strings
scalars = some.none() | some.booleans() | some.integers() | some.floats(allow_nan=False) | strings
values = some.recursive(scalars, lambda inner: some.lists(inner) | some.dictionaries(keys, inner), max_leaves=12)
records = some.builds(
    dict.__or__, some.dictionaries(keys, values, max_size=4), some.fixed_dictionaries({"text": strings})
)


def scanned(lines):
    """For each line its text and its values at PATHS, still as JSON; or None if it is malformed."""
    picker, block = Picker([Shape(text=("{text}",))], PATHS, ()), block_of(lines)
    picked, found, start = picker.pick(block.data, 0, block.end, False), [], 0
    for row in picked.rows.tolist():
        spans = zip(row[FIRST_SPAN::2], row[FIRST_SPAN + 1 :: 2], strict=True)
        fields = [block.data[first:last] if first >= 0 else ABSENT for first, last in spans]
        is_malformed = picker.shapes[row[SHAPE]].note == "malformed"
        found.append(None if is_malformed else (picked.texts[start : row[TEXT_END]], fields))
        start = row[TEXT_END]
    assert len(found) == len(lines)
    return found


def assert_agrees(line, result):
    record, (text, fields) = json.loads(line), result
    if isinstance(record.get("text"), str):
        assert text.decode() == re.sub("[\ud800-\udfff]", "\ufffd", record["text"])
    for path, field in zip(PATHS, fields, strict=True):
        expected = record
        for key in path:
            expected = expected.get(key, ABSENT) if isinstance(expected, dict) else ABSENT
        assert expected == (field if field is ABSENT else json.loads(field))


@given(records, some.booleans(), some.sampled_from([(",", ":"), (", ", ": "), ("\t, ", " " * 70 + ":\t")]))
def test_valid_json_gives_the_same_values(record, as_ascii, separators):
    line = json.dumps(record, ensure_ascii=as_ascii, separators=separators).encode(errors="backslashreplace")
    lines = [b'{"":"%b",%b' % (b"x" * shift, line[1:]) for shift in range(0, 64, 7)]  # across the masks' borders
    for shifted, result in zip(lines, scanned(lines), strict=True):
        assert_agrees(shifted, result)


@given(records)
def test_cut_and_run_together_lines_are_malformed(record):
    line = json.dumps(record).encode()
    cuts = [line[:end] for end in range(1, len(line), len(line) // 60 + 1)]
    assert not any(scanned([*cuts, *(cut + line for cut in cuts), line + line, line + b"}", line + b"," + line]))


@given(some.lists(records, max_size=3), some.sampled_from([None, 0, 2]), some.integers(1, 50))
def test_flattening_keeps_every_value_wherever_the_chunks_end(batch, indent, size):
    for text in (json.dumps(batch, indent=indent), "\n".join(json.dumps(record, indent=indent) for record in batch)):
        chunks = (text[start : start + size].encode() for start in range(0, len(text), size))
        assert list(map(json.loads, b"".join(flattened(chunks)).splitlines())) == json.loads(json.dumps(batch))


def test_the_last_of_a_repeated_key_counts():
    line = b'{"a": {"b": {"a": 1}}, "text": "x", "a": {"c": 2}, "t\\u0065xt": "y"}'
    assert scanned([line]) == [(b"y", [b'{"c": 2}', *[ABSENT] * 4])]


def mutated(rng):
    record = {"a": {"b": {"a": [1, {"text": None}]}, "c": "\\" * rng.randrange(70)}, "text": '"é😀\\', "é\\": -1.5e3}
    line = bytearray(json.dumps(record).encode())
    for _ in range(rng.randint(1, 3)):
        at, start = rng.randrange(len(line) + 1), rng.randrange(len(line) + 1)
        new = rng.choice([b"", bytes([rng.choice(b'"\\{}[]:, \t\0ua1')]), line[start : start + rng.randrange(80)]])
        line[at : at + rng.choice([0, 0, 1, 1, 9])] = new
    return bytes(line)


def is_balanced(line):
    """Strings close and brackets pair, told without the scanner."""
    brackets = re.sub(rb'[^][{}"]', b"", re.sub(rb'"(?:[^"\\]|\\.)*"', b"", line))
    while (fewer := brackets.replace(b"{}", b"").replace(b"[]", b"")) != brackets:
        brackets = fewer
    return not brackets


def fuzz(rounds):
    rng, valid, refused = random.Random(1), 0, 0
    for _ in range(rounds):
        lines = [mutated(rng) for _ in range(500)]
        b"".join(flattened(iter([b"\n".join(lines)])))
        for line, result in zip(lines, scanned(lines), strict=True):
            try:
                is_record = isinstance(json.loads(line.decode()), dict)
            except ValueError:
                assert result is None or is_balanced(line), line
                refused += result is None
                continue
            if is_record:
                assert_agrees(line, result)
                valid += 1
    assert min(valid, refused) > 50 * rounds


def test_mutated_lines():
    fuzz(40)


def test_nothing_is_read_out_of_bounds_even_without_wide_vectors():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", f"from {__name__} import fuzz; fuzz(20)"], env=environment, check=True)
