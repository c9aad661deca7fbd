import bz2
import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_emb.reading import delimited
from spark_emb.reading.dialects import sniff
from spark_emb.reading.records import MALFORMED, TEXT, UNCLOSED, Request
from spark_emb.reading.streams import Stream
from tests.reading.inputs import TWO, batches, column, notes, refusal, texts, write


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "id,text\n1,one café here\n2,two more words\n", {}),
        ("a.CSV", '\ufeffID;Text\r\n1;"one café here"\r\n;\r\n\r\n2;two more words\r\n', {}),
        ("a.csv", "Export of May,\n\nid,body\n1,one café here\nid,body\n2,two more words\n", {}),
        ("a.csv", "Exported:,May\nuser,body\nann,one café here\nbob,two more words\n", {}),
        ("a.csv", "Export of May\n\nnr,Inhalt\n1,one café here\n2,two more words\n", {}),
        ("a.csv", "Export of May\n\ntext\none café here\ntwo more words\n", {}),
        ("a.csv", '\ufeff"id","text"\n1,one café here\n\ufeff"id","text"\n2,two more words', {}),
        ("a.csv", "sep=|\nid|text\n1|one café here\n2|two more words\n", {}),
        ("a.csv", "nr,Inhalt\r1,one café here\r2,two more words\r", {}),
        ("a.csv", "text\none café here\ntwo more words\n", {}),
        ("a.csv", "1,one café here\n2,two more words\n", {}),
        ("a.csv", "id,text\n1,one café here,\n2,two more words, \n3\n", {}),
        ("a.csv", "größe,text\n1,one café here\n2,two more words\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("a.csv", b"gr\xf6\xdfe,text\n" + "1,one café here\n2,two more words\n".encode(), {}),
        ("a.tsv", "# Exported in May\nham\tone café here\nspam\ttwo more words\n", {}),
        ("a.tsv", "ham\tone café here\nspam\ttwo more words\n", {}),
        ("a.tsv", "id\ttext\r\n1\tone café here\r\n2\ttwo more words\r\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("a.csv", 'id, text\n1, "one café here"\n2, two more words\n', {}),
        ("a.csv", 'id,text\n1,"one café here"\r\n2,two more words\r\n', {}),
        ("a.csv", 'id,text\r\n1,one café here\n2,"two more words"\r\n', {}),
        ("a.tsv", "id\ttext\r\n1\tone café here\r2\ttwo more words\n", {}),
        ("a.dat", "x,text\n1,one café here\n2,two more words\n", {"format": "csv"}),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content, options):
    assert texts(write(tmp_path / name, content), **options) == TWO


def test_a_quoted_field_may_hold_line_ends_commas_and_quotes(tmp_path):
    assert texts(write(tmp_path / "a.csv", '1,"a\nb ""c"", d"\n')) == ['a\nb "c", d']
    assert texts(write(tmp_path / "a.tsv", 'id\ttext\n1\t"a\nb ""c"" d"\n2\te f\n')) == ['a\nb "c" d', "e f"]


@pytest.mark.parametrize(
    "content",
    [
        'ham\t"so it starts\nham\tno end "here" now\n',
        'ham\tOk thanks\nham\t"all of it ""quoted"" here"\nspam\the said "hi" to me\n',
    ],
)
def test_stray_quotes_in_a_tsv_file_are_text(tmp_path, content):
    assert texts(write(tmp_path / "a.tsv", content)) == [line.split("\t")[1] for line in content.splitlines()]


@given(
    st.lists(st.tuples(st.text('a ,"\n\r', max_size=8), st.booleans()), min_size=1, max_size=9),
    st.integers(1, 30),
    st.sampled_from(["\n", "\r\n"]),
)
def test_rows_do_not_depend_on_where_blocks_end(rows, size, line_end):
    written = io.StringIO()
    writer = csv.writer(written, lineterminator=line_end, quoting=csv.QUOTE_ALL)
    writer.writerows(["x", cell] if is_short else ["x", cell, "y"] for cell, is_short in rows)
    content = written.getvalue().encode()
    dialect = sniff("a.csv", b"id,text,more\n", False, "csv", Request())
    blocks = (content[start : start + size] for start in range(0, len(content), size))
    read = delimited.read_delimited("a.csv", Stream(blocks), dialect, Request())
    assert column(read, TEXT) == [cell for cell, _ in rows]


@pytest.mark.parametrize(("label", "at"), [("ham", 0), ("ham", 3), ("spam", 3)])
def test_a_headerless_file_loses_no_row_to_a_text_that_is_a_usual_name(tmp_path, label, at):
    rows = [("ham", f"red apple number {n}") for n in range(5)]
    rows.insert(at, (label, "Message"))
    path = write(tmp_path / "a.csv", "".join(f"{kind},{text}\n" for kind, text in rows))
    assert texts(path, text_column="2") == [text for _, text in rows]


def test_columns_are_named_in_a_message_only_if_the_header_is_certain(tmp_path):
    certain = write(tmp_path / "a.csv", "title,note\na secret,b c d\n")
    assert 'a.csv has no column "text". Its columns are title, note' in refusal(certain)
    unsure = write(tmp_path / "b.csv", "secret,hello\nhow are you,fine thank you\n")
    assert "Its columns are c1, c2" in refusal(unsure)
    assert "--header yes" in refusal(unsure, text_column="body")
    [batch] = batches(unsure, text_column="c2", columns=("lang",))
    assert json.loads(batch.schema.metadata[b"columns"]) == ["c1", "c2"]
    assert texts(unsure, text_column="hello") == ["fine thank you"]


def test_sentiment140(tmp_path):
    row = '"0","{}","Mon Apr 06 22:19:45 PDT 2009","NO_QUERY","someone","{}"\n'
    path = write(tmp_path / "training.csv", (row.format(1, TWO[0]) + row.format(2, TWO[1])).encode("latin-1"))
    assert texts(path, encoding="latin-1", text_column="6") == TWO
    assert all(part in refusal(path) for part in ("c1, c2", "--text-column", "--encoding"))


def test_files_of_one_folder_may_order_their_columns_differently(tmp_path):
    write(tmp_path / "a.csv", "id,text\n007,one café here\n")
    write(tmp_path / "b.csv", "text;id\ntwo more words;\n")
    read = batches(tmp_path, columns=("ID",))
    assert (column(read, TEXT), column(read, "ID")) == (TWO, ["007", None])


def test_a_row_with_too_many_fields_is_malformed_in_its_place(tmp_path):
    read = write(tmp_path / "a.csv", "id,text\n1,a b\n2,secret, unquoted\n3,c d\n")
    assert (notes(read), texts(read)) == ([None, MALFORMED, None], ["a b", "c d"])


def test_a_late_carriage_return_in_a_cell_ends_no_row(tmp_path):
    path = write(tmp_path / "a.csv", "id,text\n" + "2,b c\n" * 50_000 + "3,d\re\n")
    assert texts(path)[49_999:] == ["b c", "d e"]


def test_a_quote_that_never_closes(tmp_path, monkeypatch):
    rows = "2,b c\n" * 9
    assert "a.csv, line 2: a quote is never closed" in refusal(write(tmp_path / "a.csv", f'id,text\n1,"secret\n{rows}'))
    many = "id,text\n" + "2,b c\n" * 50_000
    assert notes(write(tmp_path / "a.csv", f'{many}1,"secret\n{rows}'))[49_999:] == [None, UNCLOSED]
    assert notes(write(tmp_path / "a.csv", f'{many}1,"secret\n{rows}3,d"\n4,e\n'))[50_000:] == [UNCLOSED, None]
    sums = "1,000 men\n" * 9
    assert notes(write(tmp_path / "a.csv", f'{many}1,"a list\n{sums}"\n'))[50_000:] == [None]
    monkeypatch.setattr(delimited, "LONGEST_LINE", 1 << 19)
    assert "swallows the rows" in refusal(write(tmp_path / "a.csv", f'id,text\n1,"secret\n{rows * 20_000}'))


def test_a_cell_may_be_a_book(tmp_path):
    book = "line of it\n" * 300_000
    assert texts(write(tmp_path / "a.csv", f'id,text,more\n1,a b,c\n2,"{book}"\n')) == ["a b", book]


@pytest.mark.parametrize(("name", "rows"), [("tasks/sms-spam.tsv", 5574), ("tweets/emoji.tsv.bz2", 100_000)])
def test_real_headerless_files_load_with_every_row_intact(data, name, rows):
    with (bz2.open if name.endswith("bz2") else open)(data / name, "rt", newline="\n") as lines:
        expected = [line.rstrip("\r\n").split("\t")[-1] for line in lines]
    assert len(expected) == rows
    assert texts(data / name) == expected
