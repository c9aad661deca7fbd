"""Find a Java that Spark can run on."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from spark_emb.errors import TrainingError

_OLDEST = 17


def _version(home: Path) -> int:
    try:
        release = home / "release"
        if release.exists():
            text = release.read_text()
        else:
            text = subprocess.run([home / "bin/java", "-version"], capture_output=True, text=True, check=False).stderr
    except OSError:
        return 0
    found = re.search(r'(?:JAVA_VERSION=|version )"(\d+)', text)
    return int(found[1]) if found and (home / "bin/java").exists() else 0


def java_home() -> Path:
    """JAVA_HOME, then the PATH, then the one that `make install` put beside Python."""
    on_path = shutil.which("java")
    for home in (
        os.environ.get("JAVA_HOME"),
        on_path and Path(on_path).resolve().parents[1],
        f"{sys.prefix}/conda/lib/jvm",
    ):
        if home and _version(Path(home)) >= _OLDEST:
            return Path(home)
    raise TrainingError(
        f"Spark needs Java {_OLDEST} or later, and none is in JAVA_HOME or on the PATH. "
        "Install one, or run `make install` in a checkout of spark-emb."
    )


if __name__ == "__main__":
    try:
        print(java_home())
    except TrainingError as error:
        sys.exit(str(error))
