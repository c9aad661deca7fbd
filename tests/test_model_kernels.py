"""GloVe, doc2vec and the language model against their NumPy references."""

import numpy as np
import pyarrow as pa
import pytest

from spark_emb.kernels import glove, layout, sgd
from spark_emb.kernels.cooccurrence import PAIR
from spark_emb.kernels.paragraphs import FEW_WORDS, Visit, fit_documents
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.cooccurrence import PairCounter
from spark_emb.training.doc2vec import Doc2Vec
from spark_emb.training.documents import Documents
from spark_emb.training.glove import Glove
from spark_emb.training.language import LanguageModel
from spark_emb.training.tables import whole_views
from tests import reference
from tests.test_kernels import COUNTS, WORDS, windows_of

VOCABULARY = Vocabulary(pa.array(WORDS), COUNTS, COUNTS, 1)
TEXTS = [np.random.default_rng(size).integers(len(WORDS), size=size) for size in (2, 70, 1, 9, 30)]


def as_documents(texts):
    return Documents(np.concatenate(texts).astype(np.int32), np.cumsum([0, *map(len, texts)]), np.zeros(len(texts)))


def random_weights(objective, scale=0.3):
    """For the kernel, and a copy without padding for the reference."""
    random, weights = np.random.default_rng(0), {name: table.zeros() for name, table in objective.tables.items()}
    for name, table in objective.tables.items():
        weights[name][:, : table.dim] = random.normal(0, scale, (table.rows, table.dim))
    return weights, {name: weights[name][:, : table.dim].astype(float) for name, table in objective.tables.items()}


def assert_moved_by(rows, before, step):
    moved = rows[: len(step), : step.shape[1]] - before[: len(step)]
    assert np.linalg.norm(moved - step) < 0.03 * np.linalg.norm(step)


def counted_pairs(parts, window):
    counter = PairCounter(len(WORDS), 3, window)
    for texts in parts:
        for group, rows in counter.count(as_documents(texts)):
            counter.add(group, rows)
    return np.concatenate(list(counter.shuffled_pairs(1)))


@pytest.mark.parametrize("window", [1, 4, 100])
def test_pair_counts_follow_the_reference_in_any_order(window):
    parts = [TEXTS[:2], TEXTS[2:3], *[TEXTS[3:]] * 5]
    pairs, expected = counted_pairs(parts, window), reference.cooccurrences([t for p in parts for t in p], window)
    found = {(word, context): count for word, context, count in pairs.tolist()}
    assert len(found) == len(pairs)
    assert found == pytest.approx({pair: count for pair, count in expected.items() if pair[0] >= pair[1]}, rel=1e-5)
    assert counted_pairs(parts[::-1], window).tobytes() == pairs.tobytes()


@pytest.mark.parametrize("dim", [1, 15, 16, 100])
def test_glove_follows_the_reference(dim):
    objective, pairs = Glove(VOCABULARY, Settings(model="glove", dim=dim, x_max=3)), counted_pairs([TEXTS], 4)
    weights, expected = random_weights(objective)
    for name in weights:
        expected[name][:, -1] = COUNTS / 50
        weights[name][:, dim + 1] = COUNTS / 50 / glove.STRIDE
    documents = Documents(pairs.view(PAIR), np.array([0, len(pairs)]), np.zeros(1))
    effort = objective.learner()(whole_views(weights), documents, 0.05, 0.05, 0)
    losses = [
        reference.glove_step(expected["input"][word], expected["output"][context], count, 3, 0.05)
        for *words, count in pairs.tolist()
        for word, context in dict.fromkeys([tuple(words), tuple(words[::-1])])
    ]
    assert effort.mean_loss == pytest.approx(np.mean(losses), rel=1e-3)
    for name, rows in weights.items():
        assert rows[:, : dim + 1] == pytest.approx(expected[name][:, :-1], abs=1e-4)
        assert rows[:, dim + 1] * glove.STRIDE == pytest.approx(expected[name][:, -1], abs=1e-5)


@pytest.mark.parametrize("mode", ["dbow", "dm"])
@pytest.mark.parametrize("text", [TEXTS[1], TEXTS[2]], ids=["long", "one word"])
def test_doc2vec_follows_the_reference(mode, text):
    objective = Doc2Vec(VOCABULARY, Settings(model="doc2vec", doc_mode=mode, dim=37, sample=0))
    weights, before = random_weights(objective)
    (plan, scratch), views, vector = (
        sgd.thread_memory(objective.recipe, 48, 0),
        whole_views(weights),
        layout.aligned_zeros(1, 48),
    )
    arrays = text.astype(np.int32), np.array([0, len(text)]), views[objective.word_table].rows, views["output"].rows
    loss, _, examples = fit_documents(
        scratch, plan, objective.recipe, *arrays, vector, Visit(2.0, np.array([0.1]), 1e-4, 1e-4, 7, alike=False)
    )
    windows = list(windows_of(plan, weights["output"], len(text)))
    assert [focus for focus, _, _ in windows] == list(text)
    assert any(context for _, context, _ in windows) == (mode == "dm" and len(text) > 1)
    expected = reference.paragraph_pass(
        before[objective.word_table], before["output"], windows, 2 * len(text) / (len(text) + FEW_WORDS), 0.1
    )
    assert vector[0, :37] == pytest.approx(expected[0], abs=2e-3)
    assert loss / examples == pytest.approx(expected[1], rel=0.01)
    for name, gradient in zip(("input", "output"), expected[2:], strict=True):
        if gradient.any():
            assert_moved_by(weights[name], before[name], -1e-4 * gradient)


# With 200 negatives a word, a sample holds all thirteen words, so the sampled softmax is the full one.
@pytest.mark.parametrize("loss", ["softmax", "ns"])
@pytest.mark.parametrize(("dim", "window", "hidden"), [(10, 3, 21), (1, 1, 1), (48, 2, 64)])
def test_the_language_model_follows_the_reference(loss, dim, window, hidden):
    settings = Settings(model="ngram-lm", loss=loss, negatives=200, dim=dim, window=window, hidden=hidden)
    objective = LanguageModel(VOCABULARY, settings)
    weights, before = random_weights(objective)
    effort = objective.learner()(whole_views(weights), as_documents(TEXTS), 5e-5, 5e-5, 0)
    tables = before["input"], before["hidden"][: dim * window + 1], before["output"][: len(WORDS)]
    expected, *gradients = reference.language_model(*tables, np.log(COUNTS), TEXTS, window)
    assert effort.mean_loss == pytest.approx(expected, rel=0.01)
    gains = objective.network.input_gain, objective.network.hidden_gain, 1
    for name, gradient, gain in zip(weights, gradients, gains, strict=True):
        assert_moved_by(weights[name], before[name], -5e-5 * gain * gradient)
