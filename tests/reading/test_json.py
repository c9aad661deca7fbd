import io
import itertools
import json
import subprocess
import sys
import tracemalloc

import pyarrow as pa
import pytest

from spark_emb.errors import InputError
from spark_emb.reading import faults
from spark_emb.reading.json import NoTextColumnError, documents, is_json_lines, looks_like_json, read_json
from spark_emb.reading.json.lines import BLOCK_BYTES, reading_from
from spark_emb.reading.records import FILE, NOTE, POST, TEXT, Request
from tests.reading.json_helpers import HEAD_BYTES, as_bytes, batches, column, notes, texts

TWO = ["one café here", "two more words"]
RECORDS = [{"text": text, "more": [{"a": "]}"}]} for text in TWO]
GOOD = '{"text": "a b"}\n'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize(
    ("content", "by_line"),
    [
        ("\n".join(map(json.dumps, RECORDS)), True),
        (",\n".join(map(json.dumps, RECORDS)), True),
        ("\n".join(json.dumps([record]) for record in RECORDS), True),
        ("\n\ufeff".join(json.dumps(record, separators=("\t,", " :\t")) for record in RECORDS), True),
        (json.dumps(RECORDS) + "\n", True),
        (json.dumps(RECORDS), False),
        (json.dumps(RECORDS, indent=2), False),
        (json.dumps(RECORDS, indent=0), False),
        ("[" + ",\n".join(map(json.dumps, RECORDS)) + "]", False),
        ("\n\n".join(json.dumps(record, indent="\t") for record in RECORDS), False),
        ("\n".join(json.dumps(record).replace(', "more', ',\n "more') for record in RECORDS), False),
        ("\n".join(json.dumps([record], indent=1) for record in RECORDS), False),
        (f"window.YTD.tweets.part0 = {json.dumps([{'tweet': record} for record in RECORDS], indent=2)};", False),
    ],
)
def test_layouts_as_people_save_them(content, by_line, mark, line_end):
    data = (mark + content.replace("\n", line_end)).encode()
    assert (looks_like_json(data), is_json_lines(data)) == (True, by_line)
    assert texts(data) == TWO


def test_prose_does_not_look_like_json_and_a_cut_first_line_does():
    assert not any(map(looks_like_json, [b"[1] A note\nmore", b"{curly} words", b'"a","b"\n', b""]))
    assert looks_like_json(b'cut": "a"}\n' + GOOD.encode())
    assert notes('cut": "a"}\n' + GOOD) == ["malformed", None]


def test_importing_loads_no_heavy_library():
    code = "import sys, spark_emb.reading.json; print({'numba', 'pandas', 'pyspark'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("records", "wanted"),
    [
        ([{"body": text, "n": 1} for text in TWO], None),
        ([{"Text": text, "title": "a b"} for text in TWO], None),
        ([{"post": {"Words": text}, "title": "a b"} for text in TWO], "post.words"),
        ([{"title": "a b", "body": text} for text in TWO], "2"),
        ([{"post.body": text, "title": "a b"} for text in TWO], "post.body"),
        ([{"文本": text, "title": "a b"} for text in TWO], "文本"),
        ([{"Body": "a b", "body": text} for text in TWO], "body"),
        ([{"name": "a b", "messages": [{"text": text} for text in TWO]}], "messages.text"),
        ([{"a": [{"b": [{"c": TWO[0]}]}, {"b": {"c": TWO[1]}}]}], "a.b.c"),
    ],
)
def test_the_text_column(records, wanted):
    assert texts(records, text_column=wanted) == TWO


def test_a_text_column_may_come_late_and_in_another_case():
    records = [{"other": "x" * 300}] * 5000 + [{"Post": {"Body": "a b"}}]
    assert texts(records, text_column="post.body") == [None] * 5000 + ["a b"]


def test_each_item_of_a_list_is_a_record_with_the_fields_around_it():
    chats = [{"name": "a", "messages": [{"id": 1, "text": "b"}, {"id": 2}]}, {"name": "c", "messages": []}]
    (batch,) = batches(chats, text_column="messages.text", columns=("name", "messages.id"))
    assert batch.drop_columns(FILE).to_pydict() == {
        TEXT: [b"b", None, None],
        NOTE: [None, "no text field", "empty"],
        "name": ["a", "a", "c"],
        "messages.id": [1, 2, None],
    }


def test_token_arrays():
    records = [{"tokens": ["a b", "é"]}, {"tokens": [7, 2**70]}, {"tokens": []}, {"tokens": None}, {"tokens": "a"}]
    assert texts([*records, {"tokens": ["\ud83d"]}]) == [["a b", "é"], ["7", str(2**70)], [], None, None, ["\ufffd"]]
    assert notes([*records, {"tokens": ["\ud83d"]}])[3:] == ["empty", "no text field", "repaired"]


def test_numbers_and_lists_among_texts_are_texts():
    records = [{"text": text} for text in (*TWO, 1.5, ["see", {"type": "link", "text": "this"}])]
    assert texts(records) == [*TWO, "1.5", "see this"]


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("", "empty"),
        (" \t", "empty"),
        ('{"text": null}', "empty"),
        ('{"body": "a"}', "no text field"),
        ('{"user": {"text": "a"}}', "no text field"),
        ('{"text": "bad \\ud83d day"}', "repaired"),
        ('{"text": "good \\ud83d\\ude00"}', None),
        ('{"text": "a", "n": NaN}', None),
        ('{"text": "a", "more": ' + "[" * 999 + "]" * 999 + "}", None),
        ('{"text": "a", "more": ' + "[" * 1000 + "]" * 1000 + "}", "malformed"),
        *((broken, "malformed") for broken in ["words", "5", '"a"', "[1, 2]", "[]", '{"a":' * 100_000, "{a: 1}"]),
        *((f'{{"text": {rest}', "malformed") for rest in ['"a', '"a"', '"a",}', '"a" "b": 1}', '"a "b" c"}', "oops}"]),
        *((f'{{"text": {rest}', "malformed") for rest in ['"\\x"}', '"\\u12"}', '"a\tb"}', '"a", "b": [1}}', '"a"}}']),
        ('{"text": "a"}{"text": "b"}', "malformed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_line_is_accounted_for(line, note):
    assert notes(GOOD * 9 + line + "\n" + GOOD) == [None] * 9 + [note, None]


def test_invalid_bytes_are_left_for_the_tokenizer():
    assert column(b'{"text": "bad \xff \\udc00"}', TEXT) == [b"bad \xff " + "\ufffd".encode()]


@pytest.mark.parametrize("damage", ['{\n "text": "cut\n', '{\n "text": "cut",\n', '{\n "text": {\n "a": 1}\n'])
def test_a_broken_indented_record_costs_no_other(damage):
    whole = json.dumps({"text": "a"}, indent=1)
    assert notes(f"{whole}\n{damage}{whole}") == notes(f"[\n{whole},\n{damage}{whole}]") == [None, "malformed", None]


@pytest.mark.parametrize("end", ["", ",", ', {"text": "cu'])
def test_a_cut_array_is_counted(end):
    assert notes('[{"text": "a"}' + end) == [None, "malformed"]


def test_a_file_of_one_cut_record_is_only_counted():
    assert notes('{"text": "cu') == ["malformed"]


@pytest.mark.parametrize(
    ("content", "wanted", "message"),
    [
        ('{"text": "a"}{"text": "secret"}', None, "several JSON objects on one line"),
        ('{"text": {"0": "a", "1": "secret"}}', None, 'orient="records"'),
        ('{"columns": ["text"], "data": [["secret"]]}', None, 'orient="records"'),
        ('["a secret", "b"]', None, "does not hold a JSON object for each record"),
        ('// secret\n[\n {\n  "text": "a"\n }\n]', None, "starts with a comment or a Markdown fence"),
        ("secret\n" * 9, None, "does not hold a JSON object for each record"),
        ([{"title": "a b", "note": "a long secret"}] * 99, None, r"are title, note\. Pass --text-column note"),
        (
            [{"a": {"b": "c"}, "by": {f"secret{n}": "x"}} for n in range(3)],
            "txt",
            r'"txt"\. Its columns are a\.b, by\.',
        ),
        ([{"title": "a b", "by": {"secret": "c d"}}], None, r"Its columns are title, by\."),
        ([{"secret": {"says": "a b"}, "secret2": {"says": "c d"}}], None, "share no field"),
    ],
)
def test_errors_name_the_file_and_quote_no_record(content, wanted, message):
    with pytest.raises(InputError, match=rf"a\.json .*{message}") as raised:
        batches(content, text_column=wanted)
    assert "secret" not in str(raised.value)


def test_a_small_file_without_the_text_is_counted_before_it_is_refused():
    reading = read_json("a.json", io.BytesIO(b'{"a": 1, "b": 2}'), b'{"a": 1, "b": 2}', Request(), True)
    assert next(reading)[NOTE].to_pylist() == ["no text field"]
    with pytest.raises(NoTextColumnError):
        next(reading)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([5, None, 2**62], pa.int64(), None),
        ([5, 4.5], pa.float64(), None),
        ([True, None], pa.bool_(), None),
        ([None], pa.null(), None),
        ([["en"], None, [], [None]], pa.list_(pa.string()), None),
        ([[[1]], [[1.5], []]], pa.list_(pa.list_(pa.float64())), None),
        ([{"x": 1, "y": ["é"]}], pa.string(), ['{"x":1,"y":["é"]}']),
        ([1, "a\ud83d", True, [2]], pa.string(), ["1", "a\ufffd", "true", "[2]"]),
        ([2**64], pa.string(), [str(2**64)]),
    ],
)
def test_further_columns_have_the_type_of_their_values(values, kind, expected):
    (batch,) = batches([{"text": "a", "More": {"it": value}} for value in values], columns=("more.IT",))
    assert (batch["more.IT"].type, batch["more.IT"].to_pylist()) == (kind, expected or values)


def test_a_further_column_through_a_list_is_a_list():
    records = [{"text": "a", "tags": [{"name": "b"}, {}]}, {"text": "a", "tags": []}, {"text": "a"}]
    assert column(records, "tags.name", columns=("tags.name",)) == [["b", None], [], None]


def test_a_lacking_column_is_left_out_and_the_usual_ones_are_named():
    records = [{"text": "a", "user": {"fans": 1}, "likes": {f"user{n}": 1}} for n in range(4)] + [{"rare": 1}]
    (batch,) = batches(records, columns=("deletd", "rare"))
    assert batch.schema.names == [TEXT, NOTE, FILE, "rare"]
    assert json.loads(batch.schema.metadata[b"columns"]) == ["text", "user.fans", "likes"]


def test_only_the_ids_of_tweets_are_strings():
    assert column([{"id": 7, "text": "a"}], "id", columns=("id",)) == ["7"]
    (batch,) = batches([{"id": 7, "body": "a b"}], columns=("id",))
    assert (batch["id"].to_pylist(), POST in batch.schema.names) == ([7], False)


def test_a_later_piece_is_read_as_its_head_says():
    head, piece = as_bytes([{"body": "a b"}]), as_bytes([{"title": "c d"}, {"body": "e", "title": "f g"}])
    (batch,) = read_json("a.json", io.BytesIO(piece), head, Request(), False)
    assert batch[TEXT].to_pylist() == [None, b"e"]


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_no_line_is_lost_or_made_up_between_blocks(line_end):
    first = "x" * (BLOCK_BYTES - len('{"text": ""}\r'))
    expected = [first, *(f"{n} {'y' * 90}" for n in range(30_000))]
    assert texts("".join(json.dumps({"text": text}) + line_end for text in expected)) == expected


def test_a_first_record_of_fifty_megabytes():
    assert [len(text) for text in column([{"body": "a b " * 12_500_000}, {"body": "c"}], TEXT)] == [50_000_000, 1]


class Endless(io.RawIOBase):
    def __init__(self, opening, repeated):
        self.readinto = reading_from(itertools.chain([opening], itertools.repeat(repeated * 1000)))
        self.head = (opening + repeated * (HEAD_BYTES // len(repeated) + 1))[:HEAD_BYTES]


@pytest.mark.parametrize("opening", [b'{"text": "', b'[\n{"text": "'])
def test_an_endless_line_is_refused(monkeypatch, opening):
    monkeypatch.setattr(faults, "LONGEST_LINE", 4 << 20)
    stream = Endless(opening, b"secret " * 100)
    with pytest.raises(InputError, match=r"a\.json has a line of more than 4 MB"):
        next(read_json("a.json", stream, stream.head, Request(), True))


@pytest.mark.parametrize(
    ("opening", "wanted"), [(b"[", None), (b'{"data": [', None), (b'{\n "chat": {"messages": [', "chat.messages.text")]
)
def test_a_huge_document_streams_in_steady_batches(monkeypatch, opening, wanted):
    monkeypatch.setattr(documents, "LARGEST_WHOLE", 1 << 20)
    stream = Endless(opening, b'{"text": "%b"},' % (b"a" * 1000))
    reading = read_json("a.json", stream, stream.head, Request(text_column=wanted), True)
    next(reading)
    tracemalloc.start()
    sizes = [batch[TEXT].nbytes for batch in itertools.islice(reading, 30)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(sizes), min(sizes) > 500_000, max(sizes) < 2_500_000, peak < 20_000_000) == (30, True, True, True)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_streamed_object_keeps_its_items_its_first_fields_and_what_follows(monkeypatch, indent):
    monkeypatch.setattr(documents, "LARGEST_WHOLE", 1 << 20)
    words = [f"{n} {'x' * 500}" for n in range(3000)]
    chat = {"name": "a", "other": [1], "messages": [{"text": text} for text in words], "last": {"b": ["]"]}}
    content = json.dumps(chat, indent=indent) + "\n" + json.dumps({"name": "z", "messages": [{"text": "end"}]})
    assert texts(content, text_column="messages.text") == [*words, "end"]
    assert column(content, "name", text_column="messages.text", columns=("name",)) == ["a"] * 3000 + ["z"]
