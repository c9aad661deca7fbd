"""Scores on real text, so that a loss of quality does not pass unnoticed. The bounds lie 0.02 below the usual."""

import pytest

import spark_emb


@pytest.mark.parametrize(("partitions", "least_men", "least_analogy"), [(1, 0.638, 0.322), (16, 0.618, 0.318)])
def test_a_quarter_of_wikipedia(data, partitions, least_men, least_analogy):
    embedding = spark_emb.train(data / "wikipedia/part-0.txt.bz2", engine="process", partitions=partitions, quiet=True)
    men, analogy = (
        spark_emb.evaluate(embedding, data / f"eval/{name}.txt").score for name in ("men", "questions-words")
    )
    assert (men > least_men, analogy > least_analogy) == (True, True), (men, analogy)
