"""Every setting, declared once. Flags, TOML keys, keywords and the reference page all come from here."""

import codecs
import dataclasses
import keyword
import numbers
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from spark_emb.errors import SettingError, suggestion

INPUT, TEXT, MODEL, CLUSTER, RUN = "Input", "Text", "Model", "Partitions", "Running"
FEATURES, ROWS, STORE, CHECKS = "Features", "Output rows", "Store", "Checks"
EVENTS, NEIGHBORS = "Events", "Neighbours"
RANKINGS = ("similar", "together")
WORD_NOISE_EXPONENT = 0.75  # from word2vec
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|min|m|h|d|)")
_SECONDS_IN = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "": 1}
TOKENIZERS = ("tweet", "whitespace", "keras")
_LOSSES = ("ns", "hs", "softmax")
_LOSSES_OF = {"skipgram": _LOSSES, "cbow": _LOSSES, "glove": ("ns",), "doc2vec": ("ns",), "ngram-lm": ("ns", "softmax")}
EXPORT_FORMATS = ("word2vec", "word2vec-binary", "glove", "fasttext", "projector")


@dataclass(frozen=True)
class Declaration:
    group: str
    kind: type
    meaning: str
    within: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    unset: str = "none"  # what happens when the default is None


def setting(default: Any, group: str, kind: type, meaning: str, **limits: Any) -> Any:
    metadata = {"declaration": Declaration(group, kind, meaning, **limits)}
    if kind in (dict, list):
        return dataclasses.field(default_factory=kind, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def _checked(name: str, value: Any, declared: Declaration) -> Any:
    accepted: dict[type, tuple[Any, str]] = {
        int: (numbers.Integral, "a whole number"),
        float: (numbers.Real, "a number"),
        str: (str | os.PathLike | (int if name in ("text_column", "gap") else str), "text"),
        bool: (bool, "true or false"),
        tuple: (tuple | list, "two whole numbers"),
        list: (tuple | list, "a list"),
        dict: (Mapping, "a table of keys and values"),
    }
    if name == "group_by" and isinstance(value, str):
        value = [value]
    types, description = accepted[declared.kind]
    if not isinstance(value, types) or (isinstance(value, bool) and declared.kind is not bool):
        raise SettingError(f"{flag(name)} must be {description}, not {value!r}.")
    value = str(value).lower() if declared.choices else declared.kind(value)
    if declared.within and not declared.within[0] <= value <= declared.within[1]:
        raise SettingError(f"{flag(name)} must be from {declared.within[0]:,} to {declared.within[1]:,}, not {value}.")
    if declared.choices and value not in declared.choices:
        raise SettingError(f"{flag(name)} must be one of {', '.join(declared.choices)}, not {value!r}.")
    return value


def _read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise SettingError(f"Cannot read the settings in {path} as UTF-8 TOML: {error}") from error
    return {key.replace("-", "_") + "_" * keyword.iskeyword(key): value for key, value in values.items()}


@dataclass(frozen=True)
class Declared:
    """A set of settings that checks itself against its declarations."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None:
                object.__setattr__(self, field.name, _checked(field.name, value, field.metadata["declaration"]))

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {field.name: field.metadata["declaration"] for field in dataclasses.fields(cls)}

    @classmethod
    def chosen(cls, config: str | os.PathLike[str] | None = None, **given: Any) -> dict[str, Any]:
        """What a file and keywords set. A keyword beats the file, and None sets nothing."""
        values = _read_toml(config) if config else {}
        for name in (*values, *given):
            if name not in cls.declarations():
                where = f" in {config}" if name in values else ""
                raise SettingError(f"Unknown setting {name!r}{where}.{suggestion(name, cls.declarations())}")
        if isinstance(values.get("conf"), dict) and given.get("conf"):
            given["conf"] = _flattened(values["conf"]) | given["conf"]
        return values | {name: value for name, value in given.items() if value is not None}

    @classmethod
    def of(cls, config: str | os.PathLike[str] | None = None, **given: Any) -> Self:
        return cls(**cls.chosen(config, **given))

    def in_groups(self, *groups: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name, declared in self.declarations().items() if declared.group in groups}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """TOML reads an unquoted spark.driver.memory as nested tables."""
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


@dataclass(frozen=True)
class RunSettings(Declared):
    """Where a job runs."""

    engine: str | None = setting(
        None, RUN, str, "Where the work runs: in this process without Java, or on Spark.", choices=("process", "spark"),
        unset="Spark if it is about or needed",
    )  # fmt: skip
    master: str | None = setting(
        None, RUN, str, "Spark master, or sc://HOST for Spark Connect.", unset="the running session, or embedded"
    )
    scratch: str | None = setting(
        None, RUN, str, "Spark Connect: a folder that the client and the workers share.", unset="beside the output"
    )
    conf: dict[str, str] = setting({}, RUN, dict, "Spark property for the session that the job starts.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "conf", _flattened(self.conf))
        if self.engine == "process" and self.master:
            raise SettingError("--master names a Spark cluster, so it does not go with --engine process.")


@dataclass(frozen=True)
class OutputSettings(RunSettings):
    """A job that writes a result."""

    overwrite: bool = setting(False, RUN, bool, "Replace an earlier result at the output path.")
    quiet: bool = setting(False, RUN, bool, "Print no progress.")


@dataclass(frozen=True)
class NeighborSettings(OutputSettings):
    """A search for neighbours."""

    by: str | None = setting(
        None, NEIGHBORS, str, "Rank by the cosine, or by the likelihood of going together.", choices=RANKINGS,
        unset="together for a model of events; else similar",
    )  # fmt: skip
    exact: bool = setting(False, NEIGHBORS, bool, "With --all, use no index at any size.")


@dataclass(frozen=True)
class JobSettings(OutputSettings):
    """What every job that reads records takes."""

    format: str | None = setting(
        None, INPUT, str, "Kind of input. `table` reads catalog tables by name.",
        choices=("text", "json", "csv", "tsv", "parquet", "orc", "delta", "iceberg", "table"), unset="from the input",
    )  # fmt: skip
    text_column: str | None = setting(
        None, INPUT, str, "Column of text or token arrays: a name, a nested path, or a position from 1.",
        unset="from the input",
    )  # fmt: skip
    header: str | None = setting(
        None, INPUT, str, "Whether CSV and TSV files name their columns.", choices=("yes", "no"), unset="from the input"
    )
    encoding: str = setting("utf-8", INPUT, str, "Encoding of text, CSV and TSV files.")
    where: str | None = setting(None, INPUT, str, "Spark SQL condition that a row must meet.")
    max_bad_share: float = setting(
        0.005, INPUT, float, "Share of a file's records that may be damaged before the run stops.", within=(0, 1)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "".encode(self.encoding)
        except LookupError:
            raise SettingError(f"--encoding {self.encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name.removesuffix("-sig"))


@dataclass(frozen=True)
class EventSettings(JobSettings):
    """How rows of one item each become documents."""

    group_by: list[str] = setting([], EVENTS, list, "Columns whose rows form a document. The text column is the item.")
    order_by: str | None = setting(None, EVENTS, str, "Column of times or numbers.", unset="the order of the input")
    gap: str | None = setting(None, EVENTS, str, "Longest pause within a document, such as 90s, 30m, 2h or 1d.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gap and not _DURATION.fullmatch(self.gap.lower()):
            raise SettingError(f"--gap must be a time such as 90s, 30m, 2h or 1d, not {self.gap!r}.")

    def check_events(self) -> None:
        """Not on creation, since a store or a model may yet supply what is lacking."""
        if self.group_by and (not self.text_column or self.text_column in self.event_columns):
            raise SettingError("--group-by needs --text-column, which names another column: that of the item.")
        if self.order_by and not self.group_by:
            raise SettingError("--order-by needs --group-by, which names the column of a session or a user.")
        if self.gap and not self.order_by:
            raise SettingError("--gap needs --order-by, which names the column of times.")

    @property
    def event_columns(self) -> list[str]:
        return [*self.group_by, *filter(None, [self.order_by])]

    @property
    def longest_gap(self) -> tuple[float, bool] | None:
        """Also whether it is in seconds. A bare number is in the unit of the column."""
        found = _DURATION.fullmatch((self.gap or "").lower())
        return (float(found[1]) * _SECONDS_IN[found[2]], bool(found[2])) if found else None


@dataclass(frozen=True)
class RowSettings(JobSettings):
    """A job that writes one row for each row that it reads."""

    id_column: str | None = setting(
        None, ROWS, str, "Column that identifies a row.", unset="id or id_str; else the file and the row's number in it"
    )
    keep: list[str] = setting([], ROWS, list, "Further columns to copy to the output.")


@dataclass(frozen=True)
class EmbedSettings(RowSettings):
    """How documents become features."""

    as_: str | None = setting(
        None, FEATURES, str, "The features.", unset="document for doc2vec and pretrained networks; else mean",
        choices=("mean", "sequence", "concat", "ids", "one-hot", "tfidf", "document", "words"),
    )  # fmt: skip
    weight: str = setting("none", FEATURES, str, "Weight of each word in a mean.", choices=("none", "tfidf"))
    length: int = setting(20, FEATURES, int, "Words in a sequence, concat or ids.", within=(1, 100_000))
    top: int | None = setting(
        None, FEATURES, int, "Most frequent words that one-hot and tfidf cover.", within=(1, 10**8), unset="all"
    )
    tokenizer: str | None = setting(None, FEATURES, str, "How text is split.", choices=TOKENIZERS, unset="the model's")
    layer: int | None = setting(
        None, FEATURES, int, "Layer of a transformer or ELMo. 0 is before any context.", within=(0, 1000),
        unset="a transformer's last; the mean of ELMo's",
    )  # fmt: skip


@dataclass(frozen=True)
class TextSettings(JobSettings):
    """How text becomes tokens."""

    tokenizer: str = setting("tweet", TEXT, str, "How text is split.", choices=TOKENIZERS)
    stop_words: str | None = setting(None, TEXT, str, "File of words to leave out, one to a line.")


@dataclass(frozen=True)
class TokenizeSettings(TextSettings, RowSettings):
    """Showing or writing tokens."""


@dataclass(frozen=True)
class Settings(TextSettings, EventSettings):
    """A training run. `sample` and `epochs` may be None until the corpus is counted."""

    phrases: bool = setting(False, TEXT, bool, "Join collocations, such as united_states.")
    phrase_passes: int = setting(2, TEXT, int, "Passes of joining; the second finds new_york_city.", within=(1, 4))
    phrase_threshold: float = setting(10.0, TEXT, float, "Score that a phrase must exceed.", within=(0, 10**9))
    min_count: int = setting(5, TEXT, int, "Leave out words that occur less often.", within=(1, 10**12))
    max_vocab: int | None = setting(None, TEXT, int, "Keep only this many most frequent words.", within=(2, 10**8))
    model: str = setting("skipgram", MODEL, str, "What is trained.", choices=tuple(_LOSSES_OF))
    loss: str = setting("ns", MODEL, str, "Negative sampling, hierarchical softmax or full softmax.", choices=_LOSSES)
    dim: int = setting(100, MODEL, int, "Length of a vector.", within=(1, 4096))
    window: int = setting(
        5, MODEL, int, "Farthest context word on either side; for ngram-lm, before.", within=(1, 1000)
    )
    negatives: int = setting(5, MODEL, int, "Negative samples for each window.", within=(1, 1000))
    noise_exponent: float = setting(
        WORD_NOISE_EXPONENT, MODEL, float, "Negatives are drawn by their count to this power.", within=(-2, 2)
    )
    ngrams: tuple[int, int] = setting((0, 0), MODEL, tuple, "Shortest and longest character n-gram; 0 0 is off.")
    buckets: int = setting(2_000_000, MODEL, int, "Hash buckets for n-grams.", within=(1, 10**9))
    x_max: float = setting(10.0, MODEL, float, "glove: count from which a pair has full weight.", within=(1e-3, 10**9))
    doc_mode: str = setting("dbow", MODEL, str, "doc2vec: PV-DBOW or PV-DM.", choices=("dbow", "dm"))
    hidden: int = setting(128, MODEL, int, "ngram-lm: units in the hidden layer.", within=(1, 4096))
    sample: float = setting(
        None,
        MODEL,
        float,
        "t: keep a word of frequency f with probability sqrt(t/f) + t/f. 0 keeps all.",
        within=(0, 1),
        unset="0.0001; more for a small corpus; 0 for events",
    )
    epochs: int = setting(
        None, MODEL, int, "Passes over the corpus.", within=(1, 10_000), unset="5; more for a small corpus"
    )
    lr: float | None = setting(
        None, MODEL, float, "First learning rate; it falls linearly to 0.", within=(1e-9, 1000), unset="by model"
    )
    update_rate: int = setting(100, MODEL, int, "Words trained between steps of the rate.", within=(1, 10**9))
    holdout: float = setting(0.0, MODEL, float, "Share of documents kept out, to report their loss.", within=(0, 0.5))
    seed: int = setting(1, MODEL, int, "Seed of every random choice.", within=(0, 2**63 - 1))
    partitions: int | None = setting(
        None, CLUSTER, int, "Partitions that train side by side.", within=(1, 4096), unset="from the cluster"
    )
    threads: int | None = setting(
        None, CLUSTER, int, "Threads in each partition.", within=(1, 512), unset="from the cluster"
    )
    rounds: int | None = setting(
        None, CLUSTER, int, "Times that the partitions are averaged in an epoch.", within=(1, 1000), unset="as needed"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = self.ngrams
        if sizes != (0, 0) and not (
            len(sizes) == 2 and all(type(size) is int for size in sizes) and 1 <= sizes[0] <= sizes[1] <= 16
        ):
            raise SettingError(f"--ngrams must be 0 0, or MIN MAX with 1 <= MIN <= MAX <= 16, not {list(sizes)}.")
        if self.loss not in _LOSSES_OF[self.model]:
            raise SettingError(f"--model {self.model} does not take --loss {self.loss}.")
        if sizes != (0, 0) and self.model not in ("skipgram", "cbow"):
            raise SettingError(f"--model {self.model} does not take --ngrams; skipgram and cbow do.")


@dataclass(frozen=True)
class RefreshSettings(Settings):
    """A run that adds a version to a store."""

    init: bool = setting(False, STORE, bool, "Create the store by training on the inputs.")
    init_from: str | None = setting(None, STORE, str, "Create the store from this model.")
    range_column: str | None = setting(
        None, STORE, str, "Only for a store of 0.1.0: the column that it read a table by."
    )
    retry: list[str] = setting([], STORE, list, "Run ids whose rejected inputs are read again.")
    drop: list[str] = setting([], STORE, list, "Run ids whose rejected inputs are given up.")
    publish_table: str | None = setting(None, STORE, str, "Catalog table to hold the current vectors.")
    publish_format: str = setting("parquet", STORE, str, "Its format.", choices=("parquet", "delta", "iceberg"))
    pending_days: float = setting(
        30.0, STORE, float, "Days that a word below the minimum count is kept.", within=(0, 3650)
    )
    evaluate: list[str] = setting(
        [], CHECKS, list, "Files of analogies, word pairs or held-out events, whose scores must hold."
    )
    max_score_drop: float = setting(0.02, CHECKS, float, "Largest fall in each of those scores.", within=(0, 2))
    min_volume: float = setting(0.2, CHECKS, float, "Fewest tokens, as a share of recent runs' median.", within=(0, 1))
    max_volume: float = setting(
        5.0, CHECKS, float, "Most tokens, as a multiple of recent runs' median. 0 sets no bound.", within=(0, 10**9)
    )
    min_signal: float = setting(
        0.25, CHECKS, float, "Least that shuffling the new text must raise its loss, as a share of recent runs'.",
        within=(0, 1),
    )  # fmt: skip
    min_cosine: float = setting(0.95, CHECKS, float, "Least median cosine with the last version.", within=(-1, 1))
    max_lost: float = setting(0.1, CHECKS, float, "Largest share of the vocabulary that may go.", within=(0, 1))
