"""The model that each value of --model names."""

from collections.abc import Callable

from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.doc2vec import Doc2Vec
from spark_emb.training.glove import Glove
from spark_emb.training.language import LanguageModel
from spark_emb.training.tables import Objective
from spark_emb.training.word2vec import WindowModel

OBJECTIVES: dict[str, Callable[[Vocabulary, Settings], Objective]] = {
    "skipgram": WindowModel,
    "cbow": WindowModel,
    "glove": Glove,
    "doc2vec": Doc2Vec,
    "ngram-lm": LanguageModel,
}
