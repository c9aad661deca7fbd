"""The `spark-emb` command."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from spark_emb.cli import files, jobs, queries, versions
from spark_emb.disclosure import cause_of, crash_report
from spark_emb.errors import SettingError, SparkEmbError, suggestion
from spark_emb.version import VERSION


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        unknown = message.removeprefix("unrecognized arguments: ")
        nearest = suggestion(unknown.split()[0], self._option_string_actions) if unknown != message else ""
        raise SettingError(f"{message}.{nearest} See {self.prog} --help.")

    def parse_known_args(self, *arguments: Any, **keywords: Any) -> Any:
        """A command reports unknown flags itself, since it knows which ones exist."""
        known, unknown = super().parse_known_args(*arguments, **keywords)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return known, unknown


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="spark-emb", description="Train word embeddings on Spark, and put them to use.")
    parser.add_argument("--version", action="version", version=f"spark-emb {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (jobs, queries, files, versions):
        group.register(commands)
    return parser


def _run(argv: Sequence[str] | None) -> int:
    arguments = _parser().parse_args(argv)
    status: int = arguments.run(arguments) or 0
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    logging.disable(logging.CRITICAL)  # pyspark logs some errors whole, with the values that they quote
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # words are in any script, whatever the locale
    interrupts: list[int] = []

    def interrupt(number: int, _: object) -> None:
        interrupts.append(number)  # noted, since py4j may turn the exception into another
        raise KeyboardInterrupt

    earlier_handler = signal.signal(signal.SIGINT, interrupt)
    try:
        return _run(argv)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001
        if interrupts or isinstance(error, KeyboardInterrupt):
            print("spark-emb: Interrupted.", file=sys.stderr)
            return 128 + signal.SIGINT
        if isinstance(error, BrokenPipeError):  # as with `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        if isinstance(error, MemoryError):
            print("spark-emb: Out of memory.", file=sys.stderr)
        elif isinstance(error, SparkEmbError | OSError):
            print(f"spark-emb: {cause_of(error)}", file=sys.stderr)
        else:
            print(crash_report(error), file=sys.stderr)
        return 2 if isinstance(error, SettingError) else 1
    finally:
        signal.signal(signal.SIGINT, earlier_handler)
