"""Apache Spark's Connect server, on loopback."""

import contextlib
import socket
import subprocess
import time

from tests import processes


def _await_port(server, port):
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise AssertionError("The Connect server ended.")


@contextlib.contextmanager
def connect_server(folder):
    """Gives its address."""
    port = processes.free_port()
    conf = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.sql.shuffle.partitions": 4,
    }
    command = [*processes.SPARK_SUBMIT, "--master", "local[2]", *(f"--conf={key}={conf[key]}" for key in conf)]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(command, env=processes.environment(), cwd=folder, stdout=log, stderr=log)
    try:
        _await_port(server, port)
        yield f"sc://127.0.0.1:{port}"
    finally:
        processes.kill([*processes.family(server), server])
