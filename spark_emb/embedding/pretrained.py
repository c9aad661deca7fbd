"""Find a pretrained network, and read how its publisher means it to be used. Nothing here imports torch."""

import importlib.util
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spark_emb.embedding.elmo_files import ElmoFiles, find_elmo, is_elmo_folder
from spark_emb.errors import ModelError, SettingError
from spark_emb.storage import Place, Uri

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_LONGEST_TIMEOUT = 86_400
_POOLING_FLAGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
_POOLINGS = ("mean", "cls", "max", "lasttoken")


def _is_ours(model: Uri) -> bool:
    return Path(model, "vectors").is_dir() or Path(model, "store.json").is_file()


def _is_transformer_folder(model: Uri) -> bool:
    return Path(model, "config.json").is_file() and not _is_ours(model)


def _may_be_on_the_hub(model: Uri) -> bool:
    """A name that begins with a folder of this machine is a mistyped path, and is never sent out."""
    return isinstance(model, str) and bool(_HUB_NAME.fullmatch(model)) and not os.path.lexists(model.partition("/")[0])


def is_pretrained(model: Uri, find: Callable[[Uri], Place]) -> bool:
    is_elmo = is_elmo_folder(Path(model)) and not _is_ours(model)
    return is_elmo or _is_transformer_folder(model) or (_may_be_on_the_hub(model) and not find(model).exists())


@dataclass(frozen=True)
class Pretrained:
    source: str  # a folder, or a name on the hub
    revision: str | None  # the hub's commit, so that all workers load the same
    pooling: str = "mean"
    normalize: bool = False
    lower_case: bool = False
    max_tokens: int | None = None
    prompt: str = ""  # what the publisher puts before every document
    elmo: ElmoFiles | None = None  # or else it is a transformer
    tokenizer: str | None = None  # of ours, in place of ELMo's way


def cap_hub_timeout() -> None:
    """Some mirrors have HF_HUB_ETAG_TIMEOUT set to decades, which overflows in the hub's HTTP client."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT)


def _hub_file(name: str, file: str, revision: str | None) -> Path | None:
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    cap_hub_timeout()
    # Offline, only the cache can tell a file that the model lacks from one that was never fetched.
    if revision and try_to_load_from_cache(name, file, revision=revision) is _CACHED_NO_EXIST:
        return None
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except (OSError, ValueError) as error:
        answers = (found for found in (error, error.__cause__) if isinstance(found, errors.HfHubHTTPError))
        if revision and any(answer.response.status_code == 404 for answer in answers):
            return None
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"{name} does not exist here, and the hub did not give its {file}: {reason}") from error


def _pooling(config: dict[str, Any]) -> list[str]:
    flagged = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True and "pooling_mode_" in key]
    named = config.get("pooling_mode") or [_POOLING_FLAGS.get(flag, flag) for flag in flagged]
    return [named] if isinstance(named, str) else named


def _default_prompt(config: dict[str, Any]) -> str:
    prompts = config.get("prompts") or {}
    return prompts.get(config.get("default_prompt_name")) or ""


def as_elmo(folder: Uri, tokenizer: str | None) -> Pretrained:
    if not Path(folder).is_dir():
        raise ModelError(f"{os.fspath(folder)} is not a folder. Give the one with ELMo's options.json and weights.")
    return Pretrained(os.path.abspath(folder), None, elmo=find_elmo(Path(folder)), tokenizer=tokenizer)


def find_pretrained(model: Uri, tokenizer: str | None = None) -> Pretrained:
    if is_elmo_folder(Path(model)) and not _is_transformer_folder(model):
        return as_elmo(model, tokenizer)
    if tokenizer:
        raise SettingError("A transformer has a tokenizer of its own. Leave out --tokenizer.")
    return _find_transformer(model)


def _find_transformer(model: Uri) -> Pretrained:
    name, is_local = os.fspath(model), _is_transformer_folder(model)
    if not is_local and not _may_be_on_the_hub(model):
        raise ModelError(f"{name} is neither a transformer's folder, with a config.json, nor a name on the hub.")
    if not importlib.util.find_spec("transformers"):
        what = "is a transformer, which" if is_local else "does not exist. A transformer from the hub"
        raise ModelError(f'{name} {what} needs an extra: pip install "spark-emb[transformers]".')
    config = None if is_local else _hub_file(name, "config.json", None)
    source, revision = (name, config.parent.name) if config else (os.path.abspath(name), None)

    def read(file: str) -> Any:
        path = _hub_file(name, file, revision) if revision else Path(name, file)
        try:
            return json.loads(path.read_bytes()) if path and path.exists() else {}
        except ValueError:
            raise ModelError(f"{name}/{file} is damaged: it is not JSON. Fetch it again.") from None

    modules = read("modules.json")
    # Where it knows the model_type, transformers would silently load its stock class in place of the model's own.
    has_own_classes = any(read(file).get("auto_map") for file in ("config.json", "tokenizer_config.json"))
    has_own_steps = any(not module["type"].startswith("sentence_transformers.") for module in modules)
    if has_own_classes or has_own_steps:
        raise ModelError(f"{name} needs code of its own, which is never run. Choose a model that needs none.")

    # sentence-transformers lists the steps that follow the network.
    steps = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
    pooling_config = read(f"{steps['Pooling']}/config.json") if "Pooling" in steps else {"pooling_mode": "mean"}
    pooling = _pooling(pooling_config)
    unknown = sorted(steps.keys() - {"Transformer", "Pooling", "Normalize"})
    if unknown or len(pooling) != 1 or pooling[0] not in _POOLINGS:
        raise ModelError(f"{name} needs a step that spark-emb does not have: {' and '.join(unknown or pooling)}.")
    use = read("sentence_bert_config.json") if steps else {}
    prompt = _default_prompt(read("config_sentence_transformers.json")) if steps else ""
    if prompt and not pooling_config.get("include_prompt", True):
        raise ModelError(f"{name} needs a step that spark-emb does not have: pooling that leaves out its prompt.")
    lower_case = bool(use.get("do_lower_case"))
    return Pretrained(source, revision, pooling[0], "Normalize" in steps, lower_case, use.get("max_seq_length"), prompt)
