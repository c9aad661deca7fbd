"""Tell the person running a job how it goes: a bar on a terminal, plain lines elsewhere."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 10.0
_SECONDS_BETWEEN_DRAWINGS = 0.2


def _new_bar(title: str, leave: bool) -> Any:
    layout = title + " {percentage:3.0f}%|{bar}| {desc}"
    return tqdm(total=1, bar_format=layout, file=sys.stderr, dynamic_ncols=True, leave=leave)


@contextlib.contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    finished = threading.Event()

    def repeat() -> None:
        with contextlib.suppress(Exception):  # the job itself will meet whatever went wrong
            while not finished.wait(seconds):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


class Progress:
    """Also keeps the time that each stage took."""

    def __init__(self, quiet: bool) -> None:
        self.timings: dict[str, float] = {}
        self._quiet = quiet
        self._bar: Any = None
        self._done = self._target = self._pace = 0.0  # shares of the training, and share per second
        self._since, self._figures = time.monotonic(), ""

    def say(self, line: str) -> None:
        if not self._quiet:
            tqdm.write(line, sys.stderr)

    @contextlib.contextmanager
    def stage(self, name: str, announcement: str) -> Iterator[None]:
        self.say(announcement)
        start = time.monotonic()
        yield
        self.timings[name] = round(self.timings.get(name, 0) + time.monotonic() - start, 3)

    @contextlib.contextmanager
    def reading(self, name: str, where: str, share_done: Callable[[], float]) -> Iterator[None]:
        began = time.monotonic()

        def status() -> tuple[float, str]:
            done = min(share_done(), 1)
            left = (time.monotonic() - began) * (1 - done) / done if done else None
            return done, "" if left is None else f"{tqdm.format_interval(left)} left"

        def log() -> None:
            done, left = status()
            self.say(f"{done:4.0%} read" + (f", {left}" if left else ""))

        def draw() -> None:
            bar.n, left = status()
            bar.set_description_str(left)

        with self.stage(name, f"Reading {where}"):
            if self._quiet:
                yield
            elif sys.stderr.isatty():
                with _new_bar("Reading", leave=False) as bar, _repeating(draw, _SECONDS_BETWEEN_DRAWINGS):
                    yield
            else:
                with _repeating(log, SECONDS_BETWEEN_LINES):
                    yield

    @contextlib.contextmanager
    def bar(self) -> Iterator[None]:
        if self._quiet or not sys.stderr.isatty():
            yield
            return
        with _new_bar("Training", leave=True) as self._bar, _repeating(self._draw, _SECONDS_BETWEEN_DRAWINGS):
            yield
            self._draw()
        self._bar = None

    def _status(self, done: float) -> str:
        return f"{self._figures}, {tqdm.format_interval((1 - done) / self._pace)} left" if self._pace else ""

    def _draw(self) -> None:
        """Tasks report only when they end, so the bar moves on at the pace of the last round."""
        self._bar.n = min(self._done + self._pace * (time.monotonic() - self._since), self._target)
        self._bar.set_description_str(self._status(self._bar.n))

    def begin_round(self, done: float, target: float) -> None:
        self._done, self._target, self._since = done, target, time.monotonic()

    def end_round(self, tokens: int, figures: str, logged: bool) -> None:
        seconds = max(time.monotonic() - self._since, 1e-6)
        self._pace, self._done = (self._target - self._done) / seconds, self._target
        self._figures = f"{figures}, {tqdm.format_sizeof(tokens / seconds)} tokens/s"
        if logged and self._bar is None:
            self.say(f"{self._done:4.0%}  {self._status(self._done)}")
