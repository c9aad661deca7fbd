import fnmatch
import os

import pytest

from spark_emb.errors import InputError
from spark_emb.reading.files import Entry, InputFile, list_files
from tests.reading.inputs import write


def fill(folder, *names):
    for name in names:
        write(folder / name, "some text\n")


def found(folder, *inputs, **options):
    files = list_files([f"{folder}/{name}" for name in inputs], **options)
    return [os.path.relpath(file.uri, folder) for file in files]


def test_hidden_names_are_passed_over_unless_named_outright(tmp_path):
    fill(tmp_path, "b.txt", "_export [1].txt", ".git/x", "_temporary/0/a", "_day=1/a", "c._COPYING_", "d/_SUCCESS")
    assert found(tmp_path, "", "b.txt", "*.txt") == ["_day=1/a", "b.txt"]
    assert found(tmp_path, "_export [1].txt") == ["_export [1].txt"]


def test_globs_are_hadoops_and_a_name_that_exists_is_none(tmp_path):
    fill(tmp_path, "a1", "a2", "a3", "a[1]")
    assert found(tmp_path, "a[1]") == found(tmp_path, r"a\[?\]") == ["a[1]"]
    assert found(tmp_path, "a{1,3}") == found(tmp_path, "a[^2]") == ["a1", "a3"]


def test_file_uris_and_the_home_folder(tmp_path, monkeypatch):
    path = write(tmp_path / "a b 100%.txt", "text")
    monkeypatch.setenv("HOME", str(tmp_path))
    [file] = list_files([path.as_uri(), f"file:{path}", "~/*.txt"])
    assert (str(file), file.is_local, file.size) == (str(path), True, 4)


def test_an_input_that_matches_nothing_or_is_empty_is_an_error(tmp_path):
    fill(tmp_path, "a.txt")
    write(tmp_path / "empty.txt", "")
    with pytest.raises(InputError, match=r"/\*\.gz matches no file\.$"):
        found(tmp_path, "a.txt", "*.gz")
    with pytest.raises(InputError, match="--format table"):
        list_files(["db.posts"])
    with pytest.raises(InputError, match="empty.txt is empty"):
        found(tmp_path, "empty.txt")


def test_links_are_followed_but_not_in_circles(tmp_path):
    fill(tmp_path, "in/a.txt", "other/b.txt", "beside.txt")
    for link, target in {"up": "..", "self": ".", "again.txt": "a.txt", "more": "../other", "gone": "no"}.items():
        (tmp_path / "in" / link).symlink_to(target)
    (tmp_path / "other/back").symlink_to("../in")
    assert found(tmp_path, "in") == ["in/a.txt", "in/more/b.txt"]


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/0.json", "delta"),
        ("metadata/version-hint.text", "iceberg"),
        ("metadata/00001-a.metadata.json", "iceberg"),
        (".hoodie/hoodie.properties", "hudi"),
    ],
)
def test_a_table_is_one_input_and_its_parts_are_refused(tmp_path, marker, kind):
    fill(tmp_path, f"t/{marker}", "t/data/day=1/a.parquet", "z.txt")
    table = InputFile(f"{tmp_path}/t", 1, 0, kind)
    assert list_files([tmp_path / "t"]) == list_files([tmp_path])[:-1] == [table]
    for part in ("day=1", "day=1/a.parquet", "day=*/*"):
        with pytest.raises(InputError, match=f"Give {tmp_path}/t as the input, with --where \"day = '1'\""):
            list_files([tmp_path / "t/data" / part])


def test_outputs_models_and_stores_are_not_input(tmp_path):
    fill(tmp_path, "a.txt", "out/part.parquet", "out2/b.txt", "model/vectors/p.parquet", "store/runs/1.json")
    write(tmp_path / "model/manifest.json", '{\n "format": "spark-emb model"}')
    write(tmp_path / "store/store.json", '{\n "format": "spark-emb store"}')
    write(tmp_path / "out2/manifest.json", '{"text": "of another program"}')
    outputs = [str(tmp_path / "out")]
    expected = ["a.txt", "out2/b.txt", "out2/manifest.json"]
    assert found(tmp_path, "", outputs=outputs) == found(tmp_path, "*", outputs=outputs) == expected
    for name in ("out", "out/*.parquet"):
        with pytest.raises(InputError, match="lies in this job's output"):
            found(tmp_path, name, outputs=outputs)


def test_partition_values_are_those_directly_above():
    file = InputFile("/x=1/lake/at=10%3A30/lang=__HIVE_DEFAULT_PARTITION__/a=b.txt", 1, 0)
    assert file.partition_values == {"at": "10:30", "lang": None}


class Bucket:
    """Has files and no folders, as an object store does."""

    def __init__(self, *uris):
        self.files = [Entry(uri, False, 5) for uri in uris]

    def find(self, name):
        return Entry(name, True) if self.walk(Entry(name, True)) else next(iter(self.matches(name)), None)

    def matches(self, pattern):
        return [file for file in self.files if fnmatch.fnmatch(file.uri, pattern)]

    def walk(self, folder):
        return self.matches(f"{folder.uri}/*")

    def exists(self, uri):
        return self.find(uri) is not None


def test_the_rules_hold_on_another_file_system():
    top = "s3a://key:secret@bucket/in"
    bucket = Bucket(f"{top}/a.txt", f"{top}/_SUCCESS", f"{top}/out/b", f"{top}/t/_delta_log/0", f"{top}/t/c")
    files = list_files([top], bucket, [f"{top}/out"])
    assert [(str(file), file.table_format, file.is_local) for file in files] == [
        ("s3a://bucket/in/a.txt", None, False),
        ("s3a://bucket/in/t", "delta", False),
    ]
