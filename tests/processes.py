"""Run the product as its users do, in processes of its own."""

import contextlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from spark_emb.engines.spark.java import java_home

ROOT = Path(__file__).parents[1]
SPARK_EMB = [str(Path(sys.executable).with_name("spark-emb"))]
SPARK_SUBMIT = [str(Path(sys.executable).with_name("spark-submit")), "--conf", "spark.ui.enabled=false"]
SMALL_FLAGS = ["--dim", "16", "--sample", "0"]


def examples_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def environment(**more):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ours = {
        "PATH": path,
        "JAVA_HOME": str(java_home()),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    return os.environ | ours | {name: str(value) for name, value in more.items()}


def start(*command, cwd=None, **more):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, command)), env=environment(**more), cwd=cwd, **pipes)


def finish(process):
    out, err = process.communicate(timeout=900)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(*command, **more):
    return finish(start(*command, **more))


def succeed(*command, **more):
    done = run(*command, **more)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def wait_for(process, text):
    """Read standard error up to a line that holds `text`."""
    seen = []
    while line := process.stderr.readline():
        seen.append(line)
        if text in line:
            return
    raise AssertionError(f"{text!r} never came: {seen[-20:]}")


def family(process, marker=""):
    members = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            members += [child] * (marker in " ".join(child.cmdline()))
    return members


def kill(members):
    assert members
    for member in members:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
