"""`from spark_emb.ml import Word2Vec` stands in for `from pyspark.ml.feature import Word2Vec`."""

# ruff: noqa: N802
import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsReader, DefaultParamsWritable, DefaultParamsWriter
from pyspark.sql import DataFrame, SparkSession

from spark_emb import settings as groups
from spark_emb.api import write_neighbors
from spark_emb.embedding.features import SPARSE, Featurizer
from spark_emb.embedding.matrices import vector_column
from spark_emb.embedding.model import Embedding, read_embedding
from spark_emb.engines.spark.frames import add_column, share_lastingly
from spark_emb.engines.spark.hadoop import locate_in, spark_uri
from spark_emb.engines.spark.session import is_connect
from spark_emb.errors import ModelError, SettingError, SparkEmbError, suggestion
from spark_emb.pipeline.train import train
from spark_emb.reading.listers import glob_escaped
from spark_emb.settings import Declared, EmbedSettings, Settings, flag

__all__ = ["Word2Vec", "Word2VecModel"]

_MLLIB_NAMES = {
    "dim": "vectorSize",
    "epochs": "maxIter",
    "lr": "stepSize",
    "window": "windowSize",
    "partitions": "numPartitions",
    "as_": "features",
}
_VALUES_AT_ONCE = 1 << 20


def _params_of(settings: type[Declared], *wanted: str) -> dict[str, dataclasses.Field[Any]]:
    return {
        _MLLIB_NAMES.get(field.name) or re.sub("_(.)", lambda found: found[1].upper(), field.name): field
        for field in dataclasses.fields(settings)
        if field.metadata["declaration"].group in wanted or field.name in wanted
    }


_TRAINING = _params_of(Settings, groups.TEXT, groups.MODEL, groups.CLUSTER, "quiet", "scratch")
_FEATURES = _params_of(EmbedSettings, "as_", "weight", "length", "top")
_DECLARED = {
    name: (field.metadata["declaration"].meaning, field.default) for name, field in (_TRAINING | _FEATURES).items()
}
_DECLARED |= {
    "inputCol": ("Column of text or of token arrays.", None),
    "outputCol": ("Column of features.", None),
    "maxSentenceLength": ("Accepted for MLlib's programs, and without effect.", 1000),
    "quiet": (_DECLARED["quiet"][0], True),
}


@contextlib.contextmanager
def _naming_params() -> Iterator[None]:
    """Errors name flags, which an estimator's user knows as params."""
    params = {flag(field.name): name for name, field in (_TRAINING | _FEATURES).items()} | {"--text-column": "inputCol"}
    try:
        yield
    except SparkEmbError as error:
        error.args = (re.sub(r"--[a-z-]+", lambda found: params.get(found[0], found[0]), str(error)),)
        raise


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


class _Word2VecParams(Params):
    """Its params, getters and setters are added below, from the declared settings."""

    def __init__(self) -> None:
        super().__init__()
        defaults = {name: default for name, (_, default) in _DECLARED.items() if default is not None}
        self._setDefault(**defaults, outputCol=f"{self.uid}__output")

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def _settings(self, fields: dict[str, dataclasses.Field[Any]]) -> dict[str, Any]:
        return {field.name: self._value(name) for name, field in fields.items()}

    def setParams(self, **params: Any) -> Any:
        for name in params.keys() - _DECLARED.keys():
            raise SettingError(f"Unknown param {name!r}.{suggestion(name, _DECLARED)}")
        if isinstance(params.get("seed"), int):
            params["seed"] %= 2**63  # MLlib's may be negative
        return self._set(**params)


def _accessors(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda self: self._value(name), lambda self, value: self.setParams(**{name: value})


for _name, (_meaning, _) in _DECLARED.items():
    setattr(_Word2VecParams, _name, Param(Params._dummy(), _name, _meaning, _plain))
    for _verb, _accessor in zip(("get", "set"), _accessors(_name), strict=True):
        setattr(_Word2VecParams, _verb + _name[0].upper() + _name[1:], _accessor)


def _as_sparse_vectors(features: pa.Array) -> pa.Array:
    """The struct that stands behind Spark's VectorUDT."""
    kinds = np.zeros(len(features), np.int8)
    fields = [
        kinds,
        features.field("size"),
        features.field("indices"),
        features.field("values").cast(pa.list_(pa.float64())),
    ]
    return pa.StructArray.from_arrays(fields, ["type", "size", "indices", "values"], mask=features.is_null())


def _as_dense_vectors(features: pa.Array) -> pa.Array:
    count = len(features)
    absent = pa.nulls(count, pa.int32()), pa.nulls(count, pa.list_(pa.int32()))
    fields = [np.ones(count, np.int8), *absent, pc.cast(features, pa.list_(pa.float64()))]
    return pa.StructArray.from_arrays(fields, ["type", "size", "indices", "values"], mask=features.is_null())


class Word2VecModel(Model, _Word2VecParams, DefaultParamsReadable["Word2VecModel"], DefaultParamsWritable):
    """`Word2VecModel(spark_emb.load(path), inputCol="text")` puts any stored model in a Pipeline."""

    def __init__(self, embedding: Embedding, **params: Any) -> None:
        super().__init__()
        self.embedding = embedding
        self.setParams(**{"vectorSize": embedding.dim, **params})

    @_naming_params()
    def _transform(self, dataset: DataFrame) -> DataFrame:
        featurizer = Featurizer(self.embedding, EmbedSettings.of(**self._settings(_FEATURES)))
        name, kind = self._value("outputCol"), featurizer.kind
        if kind in ("sequence", "ids"):
            return add_column(dataset, featurizer, name, self._value("inputCol"), self._value("scratch"))
        recast = VectorUDT(), _as_sparse_vectors if kind in SPARSE else _as_dense_vectors
        size = featurizer.size if kind in SPARSE else featurizer.width
        result = add_column(dataset, featurizer, name, self._value("inputCol"), self._value("scratch"), recast)
        return result.withMetadata(name, {"ml_attr": {"num_attrs": size}})

    def getVectors(self) -> DataFrame:
        spark, embedding = SparkSession.active(), self.embedding
        step = max(1, _VALUES_AT_ONCE // embedding.dim)
        shared = share_lastingly(spark, (embedding.vocabulary.words, embedding.vectors), self._value("scratch"))

        def rows(batches: Any) -> Any:
            words, vectors = shared.open()
            for first in (first for batch in batches for first in batch["id"].to_pylist()):
                some = slice(first, first + step)
                yield pa.record_batch({"word": words[some].cast(pa.string()), "vector": vector_column(vectors[some])})

        frame = spark.range(0, len(embedding), step).mapInArrow(rows, "word string, vector array<float>")
        return frame.withColumn("vector", array_to_vector(frame["vector"]))

    def findSynonymsArray(self, word: Any, num: int) -> list[tuple[str, float]]:
        return self.embedding.neighbors(word.toArray() if hasattr(word, "toArray") else word, num, by="similar")

    @_naming_params()
    def writeNeighbors(self, path: str, num: int = 20, **how: Any) -> DataFrame:
        """Write every word's best neighbours as Parquet, and read them back. `how` is as for `write_neighbors`."""
        write_neighbors(
            self.embedding, path, num, **{"quiet": self._value("quiet"), "scratch": self._value("scratch")} | how
        )
        spark = SparkSession.active()
        return spark.read.parquet(glob_escaped(spark_uri(locate_in(spark, path))))

    def findSynonyms(self, word: Any, num: int) -> DataFrame:
        return SparkSession.active().createDataFrame(
            self.findSynonymsArray(word, num), "word string, similarity double"
        )

    def write(self) -> DefaultParamsWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> _ModelReader:
        return _ModelReader(cls)


class _Writer(DefaultParamsWriter):
    def _handleOverwrite(self, path: str) -> None:
        """pyspark's own needs Java."""
        locate_in(self.sparkSession, path).delete()


class _ModelWriter(_Writer):
    instance: Word2VecModel

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        self.instance.embedding.save(locate_in(self.sparkSession, path) / "model")

    def save(self, path: str) -> None:
        embedding = self.instance.embedding
        embedding.tables = dict(embedding.tables)  # an overwrite deletes the files that a loaded model reads lazily
        super().save(path)


class _ModelReader(DefaultParamsReader[Word2VecModel]):
    def load(self, path: str) -> Word2VecModel:
        if not (locate_in(self.sparkSession, path) / "metadata").exists():
            raise ModelError(f"{path} is not a saved stage. For a model, write Word2VecModel(spark_emb.load(path)).")
        metadata = DefaultParamsReader.loadMetadata(
            path, self.sparkSession if is_connect(self.sparkSession) else self.sc
        )
        if not metadata["class"].startswith("spark_emb."):
            raise SettingError(f"{path} holds a {metadata['class']}. Convert it with `spark-emb import`.")
        model = Word2VecModel(read_embedding(locate_in(self.sparkSession, path) / "model"))
        model._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(model, metadata)
        return model


class Word2Vec(Estimator[Word2VecModel], _Word2VecParams, DefaultParamsReadable["Word2Vec"], DefaultParamsWritable):
    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader[Word2Vec]:
        """Spelt out, since through Spark Connect pyspark would look for the stage in Java."""
        return DefaultParamsReader(cls)

    @_naming_params()
    def _fit(self, dataset: DataFrame) -> Word2VecModel:
        settings = Settings.of(text_column=self._value("inputCol"), **self._settings(_TRAINING))
        model: Word2VecModel = self._copyValues(Word2VecModel(train(dataset, None, settings)))
        used = model.embedding.info["settings"]
        model.setParams(maxIter=used["epochs"], sample=used["sample"])
        return model
