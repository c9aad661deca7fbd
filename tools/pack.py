"""Build the wheel, and an archive of it with its libraries for spark-submit --archives.

The archive holds no Python and no pyspark: the cluster's own are used.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

LAUNCHER = """#!/bin/sh
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$(cd "$(dirname "$0")/../lib" && pwd)"
exec "${{SPARK_EMB_PYTHON:-python{}.{}}}" "$@"
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *map(str, arguments)], check=True)


if __name__ == "__main__":
    for folder in ("dist", "build"):
        shutil.rmtree(folder, ignore_errors=True)
    pip("wheel", "--no-deps", "--wheel-dir", "dist", ".")
    needs = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    with (
        tempfile.TemporaryDirectory() as root,
        tarfile.open("dist/spark-emb-env.tar.gz", "w:gz", compresslevel=1) as archive,
    ):
        pip("install", "--target", f"{root}/lib", *(need for need in needs if not need.startswith("pyspark")))
        pip("install", "--target", f"{root}/lib", "--no-deps", *Path("dist").glob("*.whl"))
        Path(root, "bin").mkdir()
        Path(root, "bin/python").write_text(LAUNCHER.format(*sys.version_info))
        Path(root, "bin/python").chmod(0o755)
        for folder in ("bin", "lib"):
            archive.add(Path(root, folder), folder)
    print(*Path("dist").iterdir(), sep="\n")
