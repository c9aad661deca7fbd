"""One program, run with MLlib's classes and with ours."""

import numpy as np
import pyspark.ml.feature
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import spark_emb
import spark_emb.ml
from spark_emb.errors import ModelError, SettingError
from tests import planted

LIBRARIES = pytest.mark.parametrize("library", [pyspark.ml.feature, spark_emb.ml], ids=["mllib", "ours"])


@pytest.fixture(scope="module")
def labelled(spark):
    rows = [(text.split(), float(n % 6 == 0)) for n, text in enumerate(planted.documents())]
    return spark.createDataFrame(rows, "words array<string>, label double").cache()


@LIBRARIES
def test_an_mllib_program_needs_only_its_import_changed(library, labelled, tmp_path):
    word2vec = library.Word2Vec(vectorSize=12, minCount=2, seed=-4, inputCol="words", outputCol="features")
    word2vec.setMaxIter(2).setWindowSize(4).setNumPartitions(1).setStepSize(0.05).setMaxSentenceLength(100)
    word2vec.save(str(tmp_path / "estimator"))
    assert library.Word2Vec.load(str(tmp_path / "estimator")).getVectorSize() == 12
    Pipeline(stages=[word2vec, LogisticRegression(maxIter=5)]).fit(labelled).save(str(tmp_path / "pipeline"))
    pipeline = PipelineModel.load(str(tmp_path / "pipeline"))
    assert pipeline.transform(labelled).where("label != prediction").count() < 30

    model = pipeline.stages[0]
    assert isinstance(model, library.Word2VecModel)
    vectors = {row.word: row.vector for row in model.getVectors().collect()}
    first = model.setOutputCol("mean").transform(labelled).first()
    assert first.mean.toArray() == pytest.approx(np.mean([vectors[word] for word in first.words], axis=0), abs=1e-5)
    assert model.findSynonyms("red", 2).dtypes == [("word", "string"), ("similarity", "double")]
    assert {word for word, _ in model.findSynonymsArray("red", 3)} < set(planted.TOPICS["colour"])
    assert model.findSynonyms(vectors["red"], 1).first().word == "red"
    if library is pyspark.ml.feature:
        model.save(str(tmp_path / "mllib"))
        imported = spark_emb.import_vectors(tmp_path / "mllib")
        assert imported[list(vectors)] == pytest.approx(np.array(list(vectors.values())))


def test_cross_validation_picks_the_better_size(labelled):
    word2vec = spark_emb.ml.Word2Vec(inputCol="words", outputCol="features", maxIter=1)
    validator = CrossValidator(
        estimator=Pipeline(stages=[word2vec, LogisticRegression(maxIter=3)]),
        estimatorParamMaps=ParamGridBuilder().addGrid(word2vec.vectorSize, [1, 12]).build(),
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        seed=1,
    )
    assert validator.fit(labelled).bestModel.stages[0].embedding.dim == 12


def test_a_stored_model_gives_sparse_vectors_of_raw_text(spark, model):
    embedding = spark_emb.load(model)
    stage = spark_emb.ml.Word2VecModel(embedding, inputCol="text", outputCol="out", features="tfidf")
    rows = stage.transform(spark.createDataFrame([("Red DOG red",), (None,)], "text string")).collect()
    assert rows[0].out.toArray() == pytest.approx(embedding.embed(["red dog red"], "tfidf").toarray()[0])
    assert rows[1].out is None


def test_mistakes_are_named_in_spark_mls_terms(labelled, model):
    with pytest.raises(SettingError, match="^vectorSize must be"):
        spark_emb.ml.Word2Vec(inputCol="words", vectorSize=0).fit(labelled)
    with pytest.raises(ModelError, match="not a saved stage"):
        spark_emb.ml.Word2VecModel.load(str(model))
    with pytest.raises(SettingError, match="not None"):
        spark_emb.ml.Word2VecModel(spark_emb.load(model)).findSynonymsArray(None, 3)


def test_next_item_recall_is_at_least_mllibs(spark):
    """Generated sessions: each product leads to one of a few others."""
    random, products = np.random.default_rng(0), 500
    leads_to = (np.arange(products)[:, None] + random.integers(-15, 16, (products, 4))) % products
    sessions = [random.integers(products, size=8000)]
    for _ in range(7):
        sessions.append(leads_to[sessions[-1], random.integers(4, size=8000)])
    sessions = np.array(sessions).T.astype(str).tolist()
    frame = spark.createDataFrame([(session,) for session in sessions[1000:]], "items array<string>")

    def recall(nearest_to, model):
        nearest = {row.word: dict(nearest_to(row.word, 10)) for row in model.getVectors().collect()}
        return np.mean([session[4] in nearest.get(session[3], ()) for session in sessions[:1000]])

    columns = {"inputCol": "items", "outputCol": "vector", "seed": 1}
    mllib = pyspark.ml.feature.Word2Vec(**columns).fit(frame)
    short, usual = (spark_emb.ml.Word2Vec(**columns, **epochs).fit(frame) for epochs in ({"maxIter": 5}, {}))
    assert recall(short.findSynonymsArray, short) >= recall(mllib.findSynonymsArray, mllib) > 0.2
    assert recall(lambda item, k: usual.embedding.neighbors(item, k, by="together"), usual) > 0.9
