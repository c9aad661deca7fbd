import sys

import pytest

from spark_emb.engines.spark.java import java_home
from spark_emb.errors import TrainingError


def program(path, script):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def apples_stub(usr, home, version):
    """With JAVA_HOME set, the real stub starts the java there, which may be itself. This one fails instead."""
    program(home / "bin/java", "exit 0")
    answer = f"printf 'Property settings:\\n    java.home = {home}\\n\\nopenjdk version \"{version}\"\\n' >&2"
    program(usr / "bin/java", f'[ -n "$JAVA_HOME" ] && exit 1\n{answer}')


@pytest.fixture
def usr(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "usr/bin"))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    return tmp_path / "usr"


def test_a_stub_leads_to_the_real_home(usr, tmp_path, monkeypatch):
    home = tmp_path / "Java Machines/Contents/Home"
    apples_stub(usr, home, "25.0.3")
    assert java_home() == home
    monkeypatch.setenv("JAVA_HOME", str(usr))
    assert java_home() == home


def test_a_stub_for_an_old_java_is_refused(usr, tmp_path):
    apples_stub(usr, tmp_path / "home", "1.8.0_402")
    with pytest.raises(TrainingError, match="needs Java 25"):
        java_home()


def test_a_stub_without_a_java_gives_way_to_the_installed_one(usr, tmp_path):
    program(usr / "bin/java", "echo 'Unable to locate a Java Runtime.' >&2; exit 1")
    home = tmp_path / "conda/lib/jvm"
    program(home / "bin/java", "exit 1")
    (home / "release").write_text('JAVA_VERSION="25.0.1"\n')
    assert java_home() == home
