"""Fill the tables of docs/benchmarks.md. Each lies between two comments, of which the first holds its command."""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

from spark_emb.kernels.simd import LANES
from spark_emb.machine import usable_cores

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
_TABLE = re.compile(r"<!-- bench: (?P<command>.*?) -->\n.*?<!-- end -->", re.DOTALL)


def tables_of(command):
    name, *arguments = shlex.split(command)
    lines = []
    with subprocess.Popen(
        [sys.executable, "-m", f"benchmarks.{name}", *arguments], stdout=subprocess.PIPE, text=True
    ) as run:
        for line in run.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if run.returncode:
        sys.exit(f"{command} failed.")
    return "".join(line for line in lines if line.startswith(("|", "\n"))).strip()


def fill(command):
    machine = f"*On {usable_cores()} cores, with vectors of {32 * LANES} bits.*"
    filled = f"<!-- bench: {command} -->\n\n{tables_of(command)}\n\n{machine}\n<!-- end -->"
    PAGE.write_text(_TABLE.sub(lambda table: filled if table["command"] == command else table[0], PAGE.read_text()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "start", nargs=argparse.REMAINDER, help="Only the tables whose command starts with these words."
    )
    start = " ".join(parser.parse_args().start)
    commands = [command for command in _TABLE.findall(PAGE.read_text()) if command.startswith(start)]
    if not commands:
        sys.exit(f"No table's command starts with {start}.")
    for each in commands:
        fill(each)
