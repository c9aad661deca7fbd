"""Event rows become sessions. The reference is a plain sort in pandas."""

import itertools
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_emb
from spark_emb.engines.choosing import run_job
from spark_emb.errors import InputError, SettingError
from spark_emb.pipeline.chunks import tokenize_records
from spark_emb.pipeline.sources import as_source, read
from spark_emb.reading.times import read_times
from spark_emb.settings import EventSettings
from spark_emb.text.tokenizer import Tokenizer
from tests import planted

COLUMNS = {"text_column": "item", "group_by": "user", "order_by": "time"}
FLAGS = "--text-column", "item", "--group-by", "user", "--order-by", "time"


def sessions(source, **settings):
    checked, tokenizer = EventSettings.of(**COLUMNS | settings), Tokenizer("whitespace")

    def job(engine):
        text = tokenize_records(engine, read(engine, as_source(source), checked), tokenizer, tokenizer, checked)
        return text.chunks.each(lambda chunk: chunk.to_arrow().to_pylist()).collect(), text.tally.summary()

    chunks, summary = run_job(job, checked)
    return sorted(itertools.chain(*chunks)), summary


def sorted_by_hand(frame, gap):
    frame = frame.sort_values(["user", "time"], kind="stable")
    starts = (frame.user != frame.user.shift()) | (frame.time.diff() > gap)
    return sorted(frame.item.astype(str).groupby(starts.cumsum()).agg(list))


@pytest.fixture(scope="module")
def clicks():
    random = np.random.default_rng(0)
    columns = {"user": random.integers(40, size=3000), "item": random.integers(10**18, 10**18 + 50, size=3000)}
    return pd.DataFrame(columns | {"time": 1_700_000_000 + 60 * random.integers(2000, size=3000)})


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl", "frame"])
def test_sessions_follow_key_time_and_gap(engine, clicks, tmp_path, kind):
    clicks.to_csv(tmp_path / "a.csv", index=False)
    clicks.to_parquet(tmp_path / "a.parquet")
    clicks.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    found, summary = sessions(clicks if kind == "frame" else tmp_path / f"a.{kind}", gap="30m")
    assert found == sorted_by_hand(clicks, 1800)
    assert (summary["used"], summary["sessions"]) == (3000, len(found))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %H:%M",
        "%d/%m/%Y %H:%M",
        "%d.%m.%Y %H:%M",
        "%Y%m%d%H%M%S",
        "ms",
        "ns",
    ],
)
def test_times_may_be_spelt_as_people_export_them(in_process, clicks, tmp_path, spelling):
    if spelling in ("ms", "ns"):
        times = clicks.time * {"ms": 10**3, "ns": 10**9}[spelling]
    else:
        times = pd.to_datetime(clicks.time, unit="s").dt.strftime(spelling)
    clicks.assign(time=times).to_csv(tmp_path / "a.csv", index=False)
    assert sessions(tmp_path / "a.csv", gap="30.5m")[0] == sorted_by_hand(clicks, 1830)


def test_dates_that_read_both_ways_are_refused(in_process, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,time\n1,a,1/2/2011\n1,b,2/1/2011\n")
    with pytest.raises(InputError, match="day or with the month"):
        sessions(tmp_path / "a.csv")


def test_the_dates_of_a_spreadsheet_need_a_gap_in_days(in_process, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,time\n1,a,40513.35\n1,b,40513.36\n1,c,40513.5\n")
    with pytest.raises(InputError, match="1800 for seconds, or 0.0208333 for days"):
        sessions(tmp_path / "a.csv", gap="30m")
    assert sessions(tmp_path / "a.csv", gap="0.0208333")[0] == [["a", "b"], ["c"]]


def test_an_odd_date_is_counted_as_unreadable(in_process, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,time\n" + "1,a,12/13/2010 8:26\n" * 500 + "1,b,12/31/9999\n1,c,May\n")
    found, summary = sessions(tmp_path / "a.csv")
    assert (found, summary["used"]) == ([["a"] * 500], 500)


def test_a_moment_is_the_same_in_every_unit():
    moments = pa.array(1_700_000_000_000 + np.arange(1000), pa.timestamp("ms"))
    readings = {read_times(moments.cast(pa.timestamp(unit))).month_first.tobytes() for unit in ("ms", "us", "ns")}
    assert len(readings) == 1


def test_a_column_of_null_times_is_named(in_process, clicks):
    with pytest.raises(InputError, match="time"):
        spark_emb.train(clicks.assign(time=None), quiet=True, **COLUMNS)


def test_the_dates_of_one_day_need_no_proof(in_process, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,time\n1,b,1/2/2011 10:05\n1,a,1/2/2011 9:50\n")
    assert sessions(tmp_path / "a.csv", gap="30m")[0] == [["a", "b"]]


def test_keys_and_items_are_the_same_as_floats_and_uuids(in_process, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,time\n17.0,a,1\n17,b,2\n")
    (tmp_path / "a.jsonl").write_text('{"user": 17.0, "item": 5.0, "time": 1}\n{"user": 17, "item": 6, "time": 2}\n')
    users = pa.array([b"\xfe" * 16, b"\xff" * 16] * 2, pa.uuid())
    pq.write_table(pa.table({"user": users, "item": list("abcd"), "time": [1, 2, 3, 4]}), tmp_path / "a.parquet")
    found = [sessions(tmp_path / name)[0] for name in ("a.csv", "a.jsonl", "a.parquet")]
    assert found == [[["a", "b"]], [["5", "6"]], [["a", "c"], ["b", "d"]]]


def test_items_in_another_encoding_are_refused(in_process, tmp_path):
    (tmp_path / "a.csv").write_bytes(("user,item,time\n" + "1,Björk,1\n1,ABBA,2\n" * 20).encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        sessions(tmp_path / "a.csv")


def test_a_file_of_null_items_is_counted_and_one_without_the_key_is_refused(in_process, clicks, tmp_path):
    clicks.to_csv(tmp_path / "a.csv", index=False)
    clicks.assign(item=None).to_csv(tmp_path / "b.csv", index=False)
    assert sessions(tmp_path)[1]["skipped"] == {"null item": 3000}
    clicks.rename(columns={"user": "usr"}).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match="b.csv.*lack a column"):
        sessions(tmp_path)


def test_ids_stay_verbatim_and_several_columns_form_a_key(in_process, tmp_path):
    rows = ["1,a,007", "1,b,Red Hat", "1,a,85123A", "2,a,http://x.org/?a=1", "1,b,1.50"]
    (tmp_path / "a.csv").write_text("\n".join(["user,day,item", *rows]))
    found, _ = sessions(tmp_path / "a.csv", group_by=["user", "day"], order_by=None)
    assert found == [["007", "85123A"], ["Red Hat", "1.50"], ["http://x.org/?a=1"]]


def test_null_items_keys_and_times_are_counted(engine, clicks, tmp_path):
    holed = clicks.astype("Int64")
    holed.loc[:9, "item"], holed.loc[10:29, "user"], holed.loc[30:59, "time"] = None, None, None
    holed.to_csv(tmp_path / "a.csv", index=False)
    holed.to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        found, summary = sessions(tmp_path / name)
        assert found == sorted_by_hand(clicks[60:], np.inf)
        assert summary["skipped"] == {"null item": 10, "null key": 20, "null time": 30}


def test_a_huge_group_is_sorted_in_pieces_and_the_others_stay_whole(in_process, monkeypatch):
    monkeypatch.setattr("spark_emb.pipeline.sessions._EVENTS_PER_RANGE", 50_000)
    times = np.random.default_rng(0).permutation(300_000)
    frame = pd.DataFrame({"user": np.where(times < 200_000, 0, times // 10), "item": times, "time": times})
    found = [np.array(session, int) for session in sessions(frame)[0]]
    assert all((np.diff(session) == 1).all() for session in found)
    assert sum(map(len, found)) == 300_000
    assert [len(session) for session in found if session[0] >= 200_000] == [10] * 10_000
    assert max(map(len, found)) < 150_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group_by": "usr"}, '"usr"'),
        ({"order_by": "tim"}, '"tim"'),
        ({"text_column": None}, "needs --text-column"),
        ({"group_by": []}, "needs --group-by"),
        ({"gap": "soon"}, "such as 90s"),
        ({"order_by": None, "gap": "1h"}, "needs --order-by"),
    ],
)
def test_mistakes_are_named(in_process, clicks, tmp_path, settings, message):
    clicks.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises((InputError, SettingError), match=message):
        spark_emb.train(tmp_path / "a.csv", quiet=True, **COLUMNS | settings)


def test_ungrouped_events_fail_and_name_the_cause(in_process, cli, tmp_path):
    planted.events().to_csv(tmp_path / "a.csv", index=False)
    done = cli("train", tmp_path / "a.csv", "--text-column", "item", "--output", tmp_path / "m")
    assert (done.status, "--group-by" in done.err, (tmp_path / "m").exists()) == (1, True, False)


def test_held_out_events_are_scored_beside_popularity(engine, cli, tmp_path):
    planted.events().to_csv(tmp_path / "a.csv", index=False)
    later = planted.events(seed=1)
    later.to_csv(tmp_path / "later.csv", index=False)
    assert cli("train", tmp_path / "a.csv", *FLAGS, "--output", tmp_path / "m", "--dim", 16).status == 0
    [score] = json.loads(cli("evaluate", tmp_path / "m", tmp_path / "later.csv", "--json").out)
    model = spark_emb.load(tmp_path / "m")
    best = {word: dict(model.neighbors(word)) for word in model}
    pairs = [pair for each in sorted_by_hand(later, np.inf) for pair in itertools.pairwise(each) if pair[0] != pair[1]]
    assert score["score"] == pytest.approx(np.mean([second in best[first] for first, second in pairs]))
    assert score["score"] > 0.95 > 0.2 > score["popularity"]
    later.rename(columns={"user": "user_id"}).to_csv(tmp_path / "later.csv", index=False)
    assert 'no column "user"' in cli("evaluate", tmp_path / "m", tmp_path / "later.csv").err
    assert spark_emb.evaluate(model, tmp_path / "later.csv", group_by="user_id").score == score["score"]


def test_a_refresh_groups_as_its_store_does_and_is_gated_on_events(engine, tmp_path):
    store, first = tmp_path / "store", planted.events()
    first.to_parquet(tmp_path / "0.parquet")
    planted.events(seed=9).to_parquet(tmp_path / "later.parquet")
    planted.events(seed=1).to_parquet(tmp_path / "1.parquet")
    crowded = planted.events(6000, seed=2).assign(item=lambda day: day.item + 1000 * (day.time % 3))  # by new items
    crowded.to_parquet(tmp_path / "2.parquet")
    gate = {"evaluate": [str(tmp_path / "later.parquet")], "min_signal": 0, "min_cosine": -1, "quiet": True}
    spark_emb.refresh(tmp_path / "0.parquet", store, "0", init=True, dim=16, **COLUMNS, **gate)
    good = spark_emb.refresh([tmp_path / "0.parquet", tmp_path / "1.parquet"], store, "1", quiet=True)
    assert (good["status"], good["measures"]["volume"]) == ("promoted", len(first))
    bad = spark_emb.refresh(tmp_path / "2.parquet", store, "2", quiet=True)
    assert bad["status"] == "rejected"
    assert "later.parquet" in " ".join(bad["reasons"])
    assert spark_emb.load(store).info["integer_words"]
