"""Runs each program of the manual's pages for Python and C, and compares what it prints."""

import re
import sys

import pytest
from support import ROOT, output_of


def examples(language):
    text = (ROOT / f"docs/{language}.md").read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```\n\n```text\n(.*?)^```", text, re.M | re.S)
    assert len(found) == text.count(f"```{language}\n") > 0, "each program needs its output"
    return [pytest.param(*pair, id=str(index)) for index, pair in enumerate(found)]


@pytest.mark.parametrize(("code", "printed"), examples("python"))
def test_python(tmp_path, spawn, code, printed):
    (tmp_path / "main.py").write_text(code)
    assert output_of(spawn(sys.executable, "-W", "error", "main.py")) == printed


@pytest.mark.parametrize(("code", "printed"), examples("c"))
def test_c(tmp_path, build, spawn, code, printed):
    (tmp_path / "main.c").write_text(code)
    flags = [
        "-std=c11",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        f"-I{ROOT}/bindings/c/include",
    ]
    library = [f"-L{build}/packaging", f"-Wl,-rpath,{build}/packaging", "-lstreamfile"]
    output_of(spawn("cc", *flags, "main.c", *library, "-o", "main"))
    assert output_of(spawn(tmp_path / "main")) == printed
