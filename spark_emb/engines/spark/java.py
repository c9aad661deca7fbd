"""Find a Java that Spark can run on."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from spark_emb.errors import TrainingError

_OLDEST = 17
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


def java_home() -> Path:
    """JAVA_HOME, then the PATH, then the one that `make install` put beside Python."""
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
        except (OSError, subprocess.TimeoutExpired):
            continue
        if version >= _OLDEST and (home / "bin/java").exists():
            return home
    raise TrainingError(
        f"Spark needs Java {_OLDEST} or later, and none is in JAVA_HOME or on the PATH. "
        "Install one, or run `make install` in a checkout of spark-emb."
    )


if __name__ == "__main__":
    try:
        print(java_home())
    except TrainingError as error:
        sys.exit(str(error))
