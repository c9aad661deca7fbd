"""Real HDFS and YARN, whose containers have a Python without spark-emb and a limit on their memory."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pyspark
import pytest

from spark_emb.engines.spark.java import java_home
from tests import processes
from tests.processes import ROOT

JARS = Path(pyspark.__file__).parent / "jars"


@dataclass
class Yarn:
    server: subprocess.Popen
    folder: Path

    @property
    def environment(self):
        return {"HADOOP_CONF_DIR": self.folder / "conf", "SPARK_CONF_DIR": self.folder / "conf", "PYSPARK_PYTHON": ""}

    def hdfs(self, *arguments):
        """Hadoop's own shell."""
        java = java_home() / "bin/java", "-cp", f"{self.folder}/conf:{JARS}/*"
        return processes.succeed(*java, "org.apache.hadoop.fs.FsShell", *arguments).stdout

    def log(self, name):
        """Of the latest driver."""
        logs = sorted(self.folder.glob(f"**/container_*_000001/{name}"))
        return logs[-1].read_text() if logs else ""

    def await_line(self, job, text, earlier_log):
        while text not in (log := self.log("stdout")) or (earlier_log and log.startswith(earlier_log)):
            assert job.poll() is None, log[-3000:]
            time.sleep(0.1)

    def kills_for_memory(self):
        return (self.folder / "log").read_text().count("Killing container")


@pytest.fixture(scope="session")
def yarn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hadoop")
    processes.succeed(sys.executable, "-m", "venv", "--without-pip", folder / "bare")
    path = os.pathsep.join([str(folder / "bare/bin"), os.defpath])
    java = [
        java_home() / "bin/java",
        "-Xmx1g",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
    ]
    java += ["-Dlog4j2.level=WARN", "-cp", f"{ROOT}/.cache/yarn/*:{JARS}/*"]
    command = [*java, Path(__file__).with_name("MiniCluster.java"), folder]
    environment = processes.environment(PATH=path, NUMBA_CACHE_DIR=folder / "compiled")
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(command, env=environment, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log)
    try:
        while "ready" not in (lines := (folder / "log").read_text().splitlines()):
            assert server.poll() is None, lines[-40:]
            time.sleep(0.2)
        # What a cluster's administrator sets: where Spark lies on its machines. And loopback.
        defaults = {"spark.yarn.jars": f"local:{JARS}/*", "spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
        (folder / "conf/spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in defaults.items()))
        yield Yarn(server, folder)
    finally:
        processes.kill([*processes.family(server), server])
