"""Tell the person running a job how it goes: a bar on a terminal, plain lines elsewhere."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

_BAR = "Training {percentage:3.0f}%|{bar}| {desc}"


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
    def bar(self) -> Iterator[None]:
        if self._quiet or not sys.stderr.isatty():
            yield
            return
        finished = threading.Event()

        def tick() -> None:
            while not finished.wait(0.2):
                self._draw()

        with tqdm(total=1, bar_format=_BAR, file=sys.stderr, dynamic_ncols=True) as self._bar:
            ticker = threading.Thread(target=tick, daemon=True)
            ticker.start()
            try:
                yield
            finally:
                finished.set()
                ticker.join()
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
