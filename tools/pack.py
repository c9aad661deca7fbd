"""Build the wheel, and an archive of it with its libraries and compiled kernels for spark-submit --archives.

The archive holds no Python and no pyspark: the cluster's own are used.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

AWS_SERVICES = ("s3", "sts", "sso", "signin")  # the store, and the ways to sign in to it
# numba takes only code that was compiled for the very CPU it is told of, so the launcher names one of two.
LAUNCHER = """#!/bin/sh
root="$(cd "$(dirname "$0")/.." && pwd)"
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$root/lib"
has() {{ for flag; do grep -qw "$flag" /proc/cpuinfo 2>/dev/null || return; done; }}
if [ -n "$NUMBA_CPU_NAME" ]; then
  :
elif has avx512f avx512bw avx512cd avx512dq avx512vl; then
  export NUMBA_CPU_NAME=x86-64-v4 NUMBA_CPU_FEATURES=+avx512f
elif has avx2 fma bmi2; then
  export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx2
fi
case "$NUMBA_CPU_NAME" in x86-64-v[34]) export SPARK_EMB_KERNELS="$root/kernels" ;; esac
exec "${{SPARK_EMB_PYTHON:-python{}.{}}}" "$@"
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *map(str, arguments)], check=True)


def prune(libraries):
    """YARN sets the permissions of every file in turn, before the job can start."""
    services = (folder for folder in libraries.glob("botocore/data/*/") if not folder.name.startswith(AWS_SERVICES))
    for folder in [*libraries.rglob("tests/"), *libraries.rglob("include/"), *services]:
        shutil.rmtree(folder, ignore_errors=True)
    for stub in list(libraries.rglob("*.pyi")):
        stub.unlink()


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
        prune(Path(root, "lib"))
        Path(root, "bin").mkdir()
        Path(root, "bin/python").write_text(LAUNCHER.format(*sys.version_info))
        Path(root, "bin/python").chmod(0o755)
        compiler = Path(__file__).with_name("precompile.py").resolve()
        subprocess.run([sys.executable, compiler, f"{root}/lib", f"{root}/kernels"], check=True)
        for folder in ("bin", "lib", "kernels"):
            archive.add(Path(root, folder), folder)
    print(*Path("dist").iterdir(), sep="\n")
