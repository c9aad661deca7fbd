import numpy as np
import pytest

from spark_emb.training import averaging, shards
from spark_emb.training.schedule import schedule, usual_rounds
from spark_emb.training.tables import Partner, Table


def test_the_step_is_the_documented_formula():
    random, rows, dim, work = np.random.default_rng(0), 128, 20, 300
    share, even = np.geomspace(1, 1e-7, rows), np.full(rows, 1 / rows)
    tables = {"a": Table(share, dim, Partner.sample("b", even)), "b": Table(even, dim, Partner.sample("a", even))}
    weights = {name: table.zeros() for name, table in tables.items()}
    changes = averaging.Changes.zeros_like(weights)
    for array in (*weights.values(), *changes.sums.values()):
        array[:, :dim] = random.normal(size=(rows, dim)) * np.geomspace(1, 0.01, dim)
    changes.touched["a"][:], changes.touched["b"][:] = random.integers(1, 17, rows), 4
    total, n = changes.sums["a"].astype(np.float64), changes.touched["a"][:, None].copy()
    partner = weights["b"] + changes.sums["b"] / 4

    averaging.average(tables, weights, changes, work)

    eigenvalues, basis = np.linalg.eigh(partner.T @ partner / rows)
    x = averaging.STIFFNESS * work * share[:, None] * np.maximum(eigenvalues, 0.01)
    expected = (total @ basis * np.expm1(-x) / (n * np.expm1(-x / n))) @ basis.T
    assert changes.sums["a"] == pytest.approx(expected, abs=0.005, rel=0.015)  # slighter damping is skipped
    assert changes.sums["a"][-1] == pytest.approx(total[-1], abs=1e-3)  # a rare row gets the sum


@pytest.mark.parametrize("exact", [0, 2])
def test_changes_reach_their_rows_through_many_blocks_and_shards(exact):
    random, count, dim = np.random.default_rng(0), 500, 21
    table, shard_map = (
        Table(np.zeros(count), dim, None, exact=exact),
        shards.ShardMap({"a": [0, 7, 7, 300, count]}, {"a": 64}),
    )
    start, moves = table.zeros(), np.zeros((count, dim))
    start[:, :dim] = random.normal(size=(count, dim))
    blocks = [(shard, block) for shard in range(4) for block in shard_map.blocks(shard)]
    changes = []
    for partition in range(5):
        needed = {"a": np.flatnonzero(random.random(count) < 0.3).astype(np.int32)}
        wants = list(shards.wants_of(partition, needed, shard_map))
        loans = [
            loan
            for shard, block in blocks
            for _, loan in shards.lend(
                shard, block, start[block.first : block.stop], table, [w for s, w in wants if s == shard]
            )
        ]
        own = {"a": Table(np.zeros(len(needed["a"])), dim, None, exact=exact)}
        weights = shards.borrowed(own, loans)
        assert weights["a"] == pytest.approx(start[needed["a"]], abs=0.02)
        move = random.normal(size=(len(needed["a"]), dim)) / 100
        weights["a"][:, :dim] += move
        moves[needed["a"]] += move
        changes += shards.changes_of(weights, own, needed, loans)
    spectrum = averaging.spectra({"a": table}, {})["a"]
    for shard, block in blocks:
        rows = slice(block.first, block.stop)
        own_changes = [change for to, change in changes if (to, change.block) == (shard, block.first)]
        result = shards.averaged(block, start[rows], table, own_changes, 0, spectrum).rows
        assert (result - start[rows])[:, :dim] == pytest.approx(moves[rows], abs=5e-4)  # far finer than the loans


@pytest.mark.parametrize(
    ("partitions", "tokens", "rounds"), [(1, 10, None), (64, 4e7, None), (8, 2e9, None), (4, 1e6, 100)]
)
def test_rounds_cover_every_epoch_once_as_the_rate_falls_to_zero(partitions, tokens, rounds):
    steps = schedule(3, 0.05, partitions, tokens, rounds, usual_rounds(partitions, tokens, 3))
    ends = [step.rate_at(step.stop) for step in steps]
    assert [step.rate_at(step.start) for step in steps] == pytest.approx([0.05, *ends[:-1]])
    assert ends[-1] == 0
    assert all(step.start < step.stop for step in steps)
    assert [step.epoch for step in steps if step.stop == 1] == [0, 1, 2]
