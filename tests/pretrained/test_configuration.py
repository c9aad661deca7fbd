"""What is decided from a model's JSON files, before transformers is imported."""

import importlib.util
import json

import pytest

from spark_emb.embedding.pretrained import find_pretrained
from spark_emb.errors import ModelError

STEP = {"type": "sentence_transformers.models.Transformer", "path": ""}


@pytest.fixture
def find(tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: name == "transformers" or find_spec(name, *rest)
    )

    def with_files(**files):
        for name, content in ({"config": {"model_type": "bert"}} | files).items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return find_pretrained(tmp_path)

    return with_files


@pytest.mark.parametrize(
    "files",
    [
        {"config": {"model_type": "bert", "auto_map": {"AutoModel": "own.Model"}}},
        {"tokenizer_config": {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}},
        {"modules": [STEP | {"type": "own.Transformer"}]},
    ],
)
def test_own_code_is_refused_even_with_a_known_model_type(find, files):
    assert find().pooling == "mean"
    with pytest.raises(ModelError, match="code of its own"):
        find(**files)


@pytest.mark.parametrize(("default", "prompt"), [("query", "query: "), (None, "")])
def test_only_a_default_prompt_is_taken(find, default, prompt):
    config = {"prompts": {"query": "query: "}, "default_prompt_name": default}
    assert find(modules=[STEP], config_sentence_transformers=config).prompt == prompt
