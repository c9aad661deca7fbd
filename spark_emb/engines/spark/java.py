"""Find a Java that Spark can run on."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pyspark.version import __version__ as spark_version

from spark_emb.errors import TrainingError

_SECONDS_TO_ANSWER = 60


def _home_and_version(program: Path, home: Path) -> tuple[Path, int]:
    """A program outside a Java home, such as Apple's stub or a version manager's shim, is asked where its home is."""
    if (home / "release").is_file():
        released = re.search(r'JAVA_VERSION="(\d+)', (home / "release").read_text())
        return home, int(released[1]) if released else 0
    # Apple's stub starts $JAVA_HOME/bin/java, which may be the stub again.
    environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"}
    command = [str(program), "-XshowSettings:properties", "-version"]
    answer = subprocess.run(command, capture_output=True, env=environment, timeout=_SECONDS_TO_ANSWER, check=False)
    reported = re.search(rb"(?m)^\s*java\.home = ([^\r\n]+)", answer.stderr)
    version = re.search(rb'version "(\d+)', answer.stderr)
    if not reported or not version:
        return home, 0
    return Path(os.fsdecode(reported[1])), int(version[1])


def _usable_versions() -> tuple[range, str]:
    """Spark 4.1, the newest that Iceberg supports, cannot use Arrow on Java 25."""
    if spark_version.startswith("4.1."):
        return range(17, 22), "17 or 21"
    return range(25, sys.maxsize), "25 or later"


def java_home() -> Path:
    """JAVA_HOME, then the PATH, then the one that `make install` put beside Python."""
    usable, usable_in_words = _usable_versions()
    candidates = []
    if named := os.environ.get("JAVA_HOME"):
        candidates.append((Path(named, "bin/java"), Path(named)))
    if on_path := shutil.which("java"):
        candidates.append((Path(on_path), Path(on_path).resolve().parent.parent))
    installed = Path(sys.prefix, "conda/lib/jvm")
    candidates.append((installed / "bin/java", installed))
    for program, likely_home in candidates:
        try:
            home, version = _home_and_version(program, likely_home)
        except OSError, subprocess.TimeoutExpired:
            continue
        if version in usable and (home / "bin/java").exists():
            return home
    raise TrainingError(
        f"On Spark {spark_version}, spark-emb needs Java {usable_in_words}, and none is in JAVA_HOME or on the PATH. "
        "Install one, or run `make install` in a checkout of spark-emb."
    )


if __name__ == "__main__":
    try:
        print(java_home())
    except TrainingError as error:
        sys.exit(str(error))
