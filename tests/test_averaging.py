import numpy as np
import pytest

from spark_emb.training import averaging, transfer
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
    assert changes.sums["a"] == pytest.approx(expected, abs=0.005)
    assert changes.sums["a"][-1] == pytest.approx(total[-1], abs=1e-3)  # a rare row gets the sum


def test_changes_sum_to_the_same_bits_in_any_order():
    random = np.random.default_rng(0)
    start = random.normal(size=(50, 16)).astype(np.float32)
    moves = (
        random.normal(size=(9, 50, 16)) * 10.0 ** random.integers(-4, 1, (9, 50, 1)) * (random.random((9, 50, 1)) < 0.3)
    )
    changes = [transfer.change_of((start + move).astype(np.float32), start, 16) for move in moves]
    forward, backward = transfer.summed(changes), transfer.summed(reversed(changes))
    assert forward.halves.tobytes() == backward.halves.tobytes()
    received = averaging.Changes.zeros_like({"a": start})
    transfer.receive(received, transfer.Block("a", slice(0, 50)), forward)
    assert received.sums["a"] == pytest.approx(moves.sum(axis=0), abs=0.02)
    assert received.touched["a"].tolist() == moves.any(axis=2).sum(axis=0).tolist()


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
