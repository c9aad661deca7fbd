import heapq
import itertools
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from spark_emb.kernels import layout, sgd
from spark_emb.kernels.sampling import alias_table
from spark_emb.kernels.simd import LANES
from spark_emb.settings import Settings
from spark_emb.text.ngrams import ngram_buckets
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.huffman import huffman_tree
from spark_emb.training.tables import whole_views
from spark_emb.training.word2vec import WindowModel
from tests import reference

WORDS = "the of and running runner runs café naïve 日本語 a zebra quiz x".split()
COUNTS = np.arange(len(WORDS), 0, -1) ** 2
COMBINATIONS = list(itertools.product(["skipgram", "cbow"], ["ns", "hs", "softmax"], [(0, 0), (2, 4)]))


class Pass:
    """One call of the kernel, with the plan that it drew read back as plain lists."""

    def __init__(self, documents, rates=(1e-4, 1e-4), counts=COUNTS, seed=7, **settings):
        self.settings = Settings(**{"sample": 0, "buckets": 50, **settings})
        self.objective = WindowModel(Vocabulary(pa.array(WORDS), counts, counts, 1), self.settings)
        random, dim, recipe = np.random.default_rng(0), self.settings.dim, self.objective.recipe
        self.weights = {name: table.zeros() for name, table in self.objective.tables.items()}
        for name, rows in self.weights.items():
            used = rows[: len(WORDS) if name == "output" else None, :dim]
            used[:] = random.normal(0, dim**-0.25, used.shape)
        self.before = {name: rows.astype(np.float64) for name, rows in self.weights.items()}
        self.plan, scratch = sgd.thread_memory(recipe, layout.padded(dim), len(self.weights["output"]))
        ids, offsets = np.concatenate(documents).astype(np.int32), np.cumsum([0, *map(len, documents)])
        inputs, outputs = whole_views(self.weights).values()
        self.loss, _, self.examples = sgd.train_documents(
            scratch, self.plan, recipe, ids, offsets, inputs.rows, outputs.rows, outputs.private, *rates, seed
        )

    def windows(self):
        return windows_of(self.plan, self.weights["output"], np.count_nonzero(self.plan.stops > self.plan.starts + 1))


def windows_of(plan, outputs, count):
    for focus in range(count):
        blocks = slice(plan.first_blocks[focus], plan.first_blocks[focus + 1])
        rows = (plan.targets[blocks].ravel() - outputs.ctypes.data) // outputs.strides[0]
        targets = [(row, sign) for row, sign in zip(rows, plan.signs[blocks, :6].ravel(), strict=True) if sign]
        context = [plan.words[p] for p in range(plan.starts[focus], plan.stops[focus]) if p != focus]
        yield plan.words[focus], context, targets


def assert_follows_the_reference(**settings):
    random = np.random.default_rng(1)
    rate = 6e-5 if settings.get("model") == "cbow" else 2e-5  # CBOW's smaller steps would drown in rounding
    run = Pass([random.integers(len(WORDS), size=size) for size in (2, 70, 3, 9)], (rate, rate), **settings)
    subwords = run.objective.subwords
    rows, parts = slice(None), np.arange(len(WORDS))[:, None]
    if subwords:  # the reference has a row for each word and each bucket, twins or not
        starts, buckets = ngram_buckets(pa.array(WORDS), run.settings.ngrams, run.settings.buckets)
        ngrams = np.split(len(WORDS) + np.searchsorted(subwords.buckets, buckets), starts[1:-1])
        rows, parts = [*subwords.word_rows, *subwords.bucket_rows], [[i, *own] for i, own in enumerate(ngrams)]
        assert len(set(rows)) < len(rows)
    inputs, outputs = run.before["input"][rows], run.before["output"][: len(WORDS)]
    kind = run.settings.model, run.settings.loss, run.settings.window
    loss, *gradients = reference.gradients(inputs, outputs, parts, run.windows(), *kind)
    assert run.loss / run.examples == pytest.approx(loss, rel=0.01)
    for name, gradient in zip(("input", "output"), gradients, strict=True):
        step = (run.weights[name] - run.before[name])[rows if name == "input" else slice(len(WORDS))] / -rate
        gradient *= run.objective.recipe.target_gain if name == "output" else 1
        assert np.linalg.norm(step - gradient) < 0.03 * np.linalg.norm(gradient)
        assert not run.weights[name][:, run.settings.dim :].any()


@pytest.mark.parametrize(("model", "loss", "ngrams"), COMBINATIONS)
def test_updates_follow_the_reference(model, loss, ngrams):
    assert_follows_the_reference(model=model, loss=loss, ngrams=ngrams, dim=37)


@pytest.mark.parametrize(("dim", "window", "negatives"), [(1, 1, 1), (16, 2, 6), (100, 40, 2), (300, 5, 15)])
def test_any_shape_follows_the_reference(dim, window, negatives):
    assert_follows_the_reference(dim=dim, window=window, negatives=negatives)


@pytest.mark.skipif(LANES == 8, reason="this CPU has no AVX-512, so the tests above are that case")
def test_updates_follow_the_reference_without_avx512():
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        __file__,
        __file__.replace("test_kernels", "test_model_kernels"),
        "-k",
        "reference",
        "-rs",
    ]
    done = subprocess.run(command, env=os.environ | target, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "has no AVX-512" in done.stdout


def test_windows_stay_inside_their_document():
    pairs = {(focus, word) for focus, context, _ in Pass([[0, 1], [2, 3]]).windows() for word in context}
    assert pairs == {(0, 1), (1, 0), (2, 3), (3, 2)}


def test_windows_reach_evenly_up_to_the_setting():
    reaches = [len(context) // 2 for _, context, _ in Pass([np.arange(4000) % 13], window=4).windows()][4:-4]
    assert np.bincount(reaches) / len(reaches) == pytest.approx([0, 0.25, 0.25, 0.25, 0.25], abs=0.03)


def test_negatives_follow_the_noise_and_are_never_the_focus():
    windows = list(Pass([np.full(4000, 12)], negatives=20).windows())
    assert all(targets[0] == (12, 1) for _, _, targets in windows)
    negatives = np.bincount([row for _, _, targets in windows for row, _ in targets[1:]], minlength=13)
    assert negatives[12] == 0
    assert negatives[:12] / 80_000 == pytest.approx((COUNTS**0.75 / np.sum(COUNTS**0.75))[:12], abs=0.01)


def test_subsampling_keeps_the_stated_share():
    ratio = 0.01 * COUNTS.sum() / COUNTS[0]
    kept = len(list(Pass([np.zeros(4000)], sample=0.01).windows()))
    assert kept / 4000 == pytest.approx(np.sqrt(ratio) + ratio, abs=0.03)


@pytest.mark.parametrize(("update_rate", "mean_rate"), [(1, 0.5), (2000, 0.75), (10**6, 1)])
def test_the_rate_falls_in_steps_of_update_rate(update_rate, mean_rate):
    def distance(rates, **settings):
        run = Pass([np.arange(10)] * 400, rates, dim=4, **settings)
        return np.linalg.norm(run.weights["input"] - run.before["input"])

    assert distance((1e-5, 0.0), update_rate=update_rate) / distance((1e-5, 1e-5)) == pytest.approx(mean_rate, abs=0.03)


def test_the_alias_table_is_exact_for_counts_past_two_to_the_31():
    weights = np.array([3e9, 2**31, 1000, 5, 5]) ** 0.75
    own, alias = (table := alias_table(weights))[:, 0] / 2**32, table[:, 1]
    assert (own + np.bincount(alias, 1 - own, 5)) / 5 == pytest.approx(weights / weights.sum(), rel=1e-2)


def test_the_tree_is_a_huffman_code():
    counts = np.sort(np.random.default_rng(0).zipf(1.5, 500))[::-1]
    tree, heap, cost = huffman_tree(counts), sorted(counts.tolist()), 0
    while len(heap) > 1:
        cost += (merged := heapq.heappop(heap) + heapq.heappop(heap))
        heapq.heappush(heap, merged)
    assert np.diff(tree.starts) @ counts == cost
    codes = sorted("".join(map(str, path & 1)) for path in np.split(tree.paths, tree.starts[1:-1]))
    assert not any(later.startswith(code) for code, later in itertools.pairwise(codes))
    assert (np.diff(tree.node_counts) <= 0).all()
