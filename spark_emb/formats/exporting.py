"""Write an embedding in another tool's format."""

import contextlib
import re
import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from spark_emb.embedding.model import Embedding
from spark_emb.errors import SettingError
from spark_emb.formats import fasttext, text
from spark_emb.formats.streams import codec_of
from spark_emb.publishing import FolderKind, naming_failures, refuse_if_taken
from spark_emb.settings import EXPORT_FORMATS
from spark_emb.storage import Place

_PROJECTOR = FolderKind("projector export", "spark-emb.json", "spark-emb projector")
_SEPARATORS = re.compile(r"[ \t\n\v\f\r\0]")


def _safe_words(words: list[str]) -> list[str]:
    """These formats end a word at white space, so that becomes `_`, with more added if the result is taken."""
    taken, safe = set(words), []
    for word in words:
        if not word or _SEPARATORS.search(word):
            word = _SEPARATORS.sub("_", word) or "_"
            while word in taken:
                word += "_"
            taken.add(word)
        safe.append(word)
    return safe


@contextlib.contextmanager
def _created(place: Place) -> Iterator[Any]:
    with place.writing() as local, pa.output_stream(str(local), codec_of(place), 1 << 20) as file:
        yield file


def _write_projector(embedding: Embedding, words: list[str], folder: Place, overwrite: bool) -> None:
    run = uuid.uuid4().hex[:8]
    files = [f"vectors-{run}.tsv", f"metadata-{run}.tsv", "projector_config.pbtxt"]
    with _PROJECTOR.staging(folder) as staged:
        with _created(staged / files[0]) as file:
            text.write_lines(file, None, embedding.vectors, "\t")
        with _created(staged / files[1]) as file:
            file.write("".join(f"{word}\n" for word in words).encode())
        with _created(staged / files[2]) as file:
            paths = f'  tensor_path: "{files[0]}"\n  metadata_path: "{files[1]}"\n'
            file.write(f'embeddings {{\n  tensor_name: "words"\n{paths}}}\n'.encode())
        _PROJECTOR.publish(staged, folder, {"files": files}, overwrite)


def _write_file(embedding: Embedding, words: list[str], name: str, place: Place) -> None:
    with _created(place) as file:
        if name == "fasttext" and not re.search(r"\.vec(\.\w+)?$", place.path):
            fasttext.write(file, embedding, words)
            return
        if name != "glove":
            file.write(f"{len(words)} {embedding.dim}\n".encode())
        if name != "word2vec-binary":
            text.write_lines(file, words, embedding.vectors)
            return
        for word, vector in zip(words, embedding.vectors, strict=True):
            file.write(word.encode() + b" " + vector.tobytes() + b"\n")


def export_embedding(embedding: Embedding, name: str, target: Place, overwrite: bool = False) -> int:
    """Returns how many words had to be respelt."""
    if name not in EXPORT_FORMATS:
        raise SettingError(f"--format must be one of {', '.join(EXPORT_FORMATS)}, not {name!r}.")
    if target.path.lower().endswith(".zip"):
        raise SettingError("Export does not write zip archives. End the output in .gz to compress it.")
    words = _safe_words(embedding.words)
    if name == "projector":
        _write_projector(embedding, words, target, overwrite)
    else:
        refuse_if_taken(target, overwrite)
        with naming_failures(target):
            _write_file(embedding, words, name, target)
    return sum(map(str.__ne__, words, embedding.words, strict=True))
