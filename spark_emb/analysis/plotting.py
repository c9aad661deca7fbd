"""A t-SNE scatter of words, as a picture or as a page that works offline."""

import importlib.resources
import json
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spark_emb.embedding import search
from spark_emb.embedding.model import Embedding
from spark_emb.embedding.ranking import SIMILAR
from spark_emb.errors import SettingError
from spark_emb.publishing import naming_failures, refuse_if_taken
from spark_emb.storage import Place

MOST_WORDS = 20_000
_DEFAULT_WORDS = {".png": 400, ".svg": 400, ".html": 2000}
_GROUPS = 10
_LONGEST_LABEL = 40


class _Map(NamedTuple):
    words: list[str]
    points: np.ndarray
    colours: np.ndarray
    chosen: int  # how many of the first words the user named


def _most_frequent(embedding: Embedding, count: int) -> list[str]:
    if count < len(embedding) and not embedding.is_ranked:
        raise SettingError(
            "A model from MLlib does not record which words are frequent. Choose the words with --around."
        )
    return embedding.words[:count]


def _circles(embedding: Embedding, count: int, around: list[str]) -> dict[str, int]:
    """The chosen words and then their neighbours, each with the number of the chosen word that it is nearest to."""
    nearest = embedding.neighbors(around, max(1, count // len(around) - 1), by=SIMILAR)
    neighbors = [word for same_rank in zip(*nearest, strict=False) for word, _ in same_rank]
    words = list(dict.fromkeys([*around, *neighbors]))
    vectors = search.unit(embedding[words])
    owners = (vectors @ vectors[: len(around)].T).argmax(axis=1)
    return dict(zip(words, owners.tolist(), strict=True))


def _lay_out(vectors: np.ndarray) -> np.ndarray:
    """Points in the unit square."""
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(vectors) - 1) / 3)
    start = "pca" if vectors.shape[1] > 1 else "random"
    points = TSNE(perplexity=perplexity, init=start, random_state=0).fit_transform(search.unit(vectors))
    return (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)


def _clusters(points: np.ndarray) -> np.ndarray:
    from sklearn.cluster import KMeans

    return KMeans(min(_GROUPS, len(points) // 2), random_state=0).fit_predict(points)


def _colours(groups: np.ndarray) -> np.ndarray:
    """Red, green and blue for each word, dark enough to read on white."""
    from matplotlib import colormaps

    count = groups.max() + 1
    palette = colormaps["tab10"](groups) if count <= _GROUPS else colormaps["hsv"](groups / count)
    return palette[:, :3] * 0.8


def _draw(word_map: _Map, kind: str, path: Path) -> int:
    """Labels go to the earlier words first, and only where they fit. Returns how many did."""
    from matplotlib import font_manager, rc_context
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

    words, points, colours, chosen = word_map
    ranks = points.argsort(axis=0).argsort(axis=0) / len(points)
    points = 0.3 * points + 0.7 * ranks  # closes the gaps between clusters, to make room for labels
    side = min(24, max(6, math.sqrt(len(words)) * 0.62))
    figure = Figure((1.4 * side, side), 110)
    canvas, axes = FigureCanvasAgg(figure), figure.add_axes((0.04, 0.03, 0.92, 0.94))
    axes.scatter(points[:, 0], points[:, 1], s=7, c=colours, alpha=0.3, linewidths=0)
    axes.scatter(points[:chosen, 0], points[:chosen, 1], s=90, c=colours[:chosen], marker="*")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.axis("off")
    glyphs = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    boxes: list[Bbox] = []
    for number, (word, point, colour) in enumerate(zip(words, points, colours, strict=True)):
        if not word.isprintable() or (kind == "png" and not all(ord(character) in glyphs for character in word)):
            continue
        label = axes.annotate(
            word[:_LONGEST_LABEL], point, (0, 0), textcoords="offset points", color=colour, parse_math=False
        )
        if number < chosen:  # always shown, even where it covers another
            frame = {"boxstyle": "round", "facecolor": colour, "linewidth": 0}
            label.set(position=(0, 9), ha="center", va="bottom", color="white", weight="bold", size=13, bbox=frame)
            boxes.append(label.get_window_extent(canvas.get_renderer()).padded(6))
            continue
        for offset, across, up in (
            ((0, 1), "center", "bottom"),
            ((0, -2), "center", "top"),
            ((3, 0), "left", "center"),
            ((-3, 0), "right", "center"),
        ):
            label.set(position=offset, ha=across, va=up)
            if not (box := label.get_window_extent(canvas.get_renderer()).padded(1)).count_overlaps(boxes):
                boxes.append(box)
                break
        else:
            label.remove()
    with rc_context({"svg.fonttype": "none"}):  # the viewer's fonts have the emoji and scripts that ours lacks
        figure.savefig(path, format=kind, bbox_inches="tight")
    return len(boxes)


def _page(embedding: Embedding, word_map: _Map) -> str:
    from matplotlib.colors import to_hex

    words, points, colours, chosen = word_map
    is_chosen = [number < chosen for number in range(len(words))]
    nearest = [[[word, round(cosine, 3)] for word, cosine in found] for found in embedding.neighbors(words, by=SIMILAR)]
    rows = list(
        zip(words, *points.astype(float).round(5).T.tolist(), map(to_hex, colours), is_chosen, nearest, strict=True)
    )
    template = (importlib.resources.files(__package__) / "page.html").read_text("utf-8")
    return template.replace('"WORDS"', json.dumps(rows).replace("<", "\\u003c"))


def plot(
    embedding: Embedding, target: Place, count: int | None = None, around: Sequence[str] = (), overwrite: bool = False
) -> dict[str, int]:
    """Plots the most frequent words, or those nearest to the words `around`."""
    suffix = Path(target.path).suffix.lower()
    if suffix not in _DEFAULT_WORDS:
        raise SettingError(f"The output must end in {', '.join(_DEFAULT_WORDS)}; {target} does not.")
    refuse_if_taken(target, overwrite)
    count = _DEFAULT_WORDS[suffix] if count is None else max(count, 0)
    as_stored = (embedding.words[i] if i >= 0 else word for word, i in zip(around, embedding.ids(around), strict=True))
    chosen = list(dict.fromkeys(as_stored))
    circles = _circles(embedding, count, chosen) if chosen else {}
    words = list(circles) or _most_frequent(embedding, count)
    if not 4 <= len(words) <= MOST_WORDS:
        raise SettingError(f"A plot takes from 4 to {MOST_WORDS:,} words, not {len(words):,}. Change --words.")
    try:
        points = _lay_out(embedding[words])
        groups = np.array(list(circles.values())) if chosen else _clusters(points)
        word_map = _Map(words, points, _colours(groups), len(chosen))
        with naming_failures(target), target.writing() as local, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            if suffix != ".html":
                return {"words": len(words), "labelled": _draw(word_map, suffix[1:], local)}
            local.write_text(_page(embedding, word_map), "utf-8")
            return {"words": len(words), "labelled": len(words)}
    except ModuleNotFoundError as error:
        raise SettingError(f"Plots need {error.name}. Install spark-emb with its extra `plot`.") from error
