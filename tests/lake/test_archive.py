import sys
import tarfile

import spark_emb
from tests import planted, processes
from tests.processes import ROOT, SMALL_FLAGS, SPARK_SUBMIT


def test_executors_without_spark_emb_run_from_the_archive(corpus, tmp_path):
    archive, bare = ROOT / "dist/spark-emb-env.tar.gz", tmp_path / "bare/bin/python"
    with tarfile.open(archive) as packed:
        assert not [name for name in packed.getnames() if name.startswith(("lib/pyspark", "lib/py4j"))]
    processes.succeed(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    assert processes.run(bare, "-c", "import spark_emb", cwd=tmp_path).returncode == 1
    cluster = ["--master", "local-cluster[2,1,1024]", "--archives", f"{archive}#env"]
    job = [ROOT / "jobs/train.py", corpus, "--output", tmp_path / "m", "--partitions", 2, "--rounds", 1, *SMALL_FLAGS]
    pythons = {"PYSPARK_PYTHON": "./env/bin/python", "PYSPARK_DRIVER_PYTHON": sys.executable, "SPARK_EMB_PYTHON": bare}
    processes.succeed(*SPARK_SUBMIT, *cluster, *job, cwd=tmp_path, **pythons)
    assert planted.purity(spark_emb.load(tmp_path / "m")) > 0.95


def test_executors_with_different_cpus_work_together_and_compile_nothing(corpus, tmp_path):
    """On a CPU without AVX-512, both executors take the build for AVX2."""
    (launcher := tmp_path / "python").write_text(
        "#!/bin/sh\n"
        'case "$PWD" in */0) export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx2 ;; esac\n'
        f'echo "${{NUMBA_CPU_NAME:-native}}" >> {tmp_path}/cpus\n'
        f'NUMBA_CACHE_DIR={tmp_path}/compiled exec ./env/bin/python "$@"\n'
    )
    launcher.chmod(0o755)
    cluster = ["--master", "local-cluster[2,1,1024]", "--archives", f"{ROOT}/dist/spark-emb-env.tar.gz#env"]
    job = [ROOT / "jobs/train.py", corpus, "--output", tmp_path / "m", "--partitions", 4, "--rounds", 1, *SMALL_FLAGS]
    pythons = {"PYSPARK_PYTHON": launcher, "PYSPARK_DRIVER_PYTHON": sys.executable}
    processes.succeed(*SPARK_SUBMIT, *cluster, *job, cwd=tmp_path, **pythons)
    assert set((tmp_path / "cpus").read_text().split()) == {"x86-64-v3", "native"}
    assert list((tmp_path / "compiled").rglob("*.nbc")) == []
    assert planted.purity(spark_emb.load(tmp_path / "m")) > 0.95
