"""The fixtures of the Python package's tests. `./dev test-python` runs them against the wheel."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import streamfile as sf


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.ss"


@pytest.fixture
def store(path):
    with sf.Store(path) as opened:
        yield opened


@pytest.fixture
def app():
    return sf.App("app")


@pytest.fixture
def file(app, path):
    return app.file(path, until="idle")


@pytest.fixture
def spawn(tmp_path):
    """Starts programs in the test's folder, and kills those that are left when the test ends."""
    children = []

    def start(*command, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | options
        children.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.wait()
        for pipe in filter(None, [child.stdin, child.stdout, child.stderr]):
            pipe.close()


@pytest.fixture
def python(spawn):
    """Starts a script, which has `sf` and some modules of the standard library imported."""
    # A shell makes its background jobs ignore Ctrl-C, and their children inherit that.
    head = (
        "import asyncio, os, signal, sys, threading, time, streamfile as sf\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    )
    return lambda script, **options: spawn(
        sys.executable, "-u", "-X", "faulthandler", "-c", head + textwrap.dedent(script), **options
    )


@pytest.fixture
def build():
    """The folder that has the programs in C and C++."""
    if "STREAMFILE_BUILD" not in os.environ:
        pytest.skip("STREAMFILE_BUILD names no build with the tests")
    return Path(os.environ["STREAMFILE_BUILD"])
