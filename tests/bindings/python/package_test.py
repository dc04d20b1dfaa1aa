import ast
import inspect
import re
from pathlib import Path

import streamfile as sf
from streamfile import _core
from support import ROOT, output_of

PACKAGE = Path(sf.__file__).parent


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_module_needs_only_the_systems_own_libraries(spawn):
    needed = re.findall(r"NEEDED +(\S+?)\.so", output_of(spawn("objdump", "-p", _core.__file__)))
    system = {"libc", "libm", "libstdc++", "libgcc_s"}
    assert {name for name in needed if not name.startswith("ld-")} - {"libm"} == system - {"libm"}


def test_the_package_has_all_its_sources_and_its_types():
    sources = {path.name for path in (ROOT / "bindings/python/streamfile").glob("*.*")}
    assert {"py.typed", "_core.pyi"} <= sources <= {path.name for path in PACKAGE.iterdir()}


def test_the_stub_names_what_the_module_has():
    stub = ast.parse((PACKAGE / "_core.pyi").read_text()).body
    classes = [node for node in stub if isinstance(node, ast.ClassDef)]
    functions = [node for node in stub if isinstance(node, ast.FunctionDef)]
    assert {node.name for node in classes + functions} | {"version"} == public(dir(_core))
    for node in classes:
        assert public(one.name for one in node.body) == public(dir(getattr(_core, node.name)))


def test_each_public_name_has_a_docstring():
    things = {name: getattr(sf, name) for name in sf.__all__ if "Handler" not in name}
    for owner, kind in list(things.items()):
        members = vars(kind).items() if inspect.isclass(kind) else []
        things |= {
            f"{owner}.{name}": member
            for name, member in members
            if not name.startswith("_") and (callable(member) or isinstance(member, property))
        }
    assert "Store.append_async" in things
    assert [name for name, thing in things.items() if not thing.__doc__] == []


def test_each_setting_in_cpp_is_a_keyword_argument():
    header = (ROOT / "runtime/include/streamfile/subscription.hpp").read_text()
    settings = set(re.findall(r"^    Subscription& (\w+)\(", header, re.M)) - {"use_batch"}
    assert "max_attempts" in settings
    assert settings <= set(inspect.signature(sf.Broker.subscribe).parameters)


def test_each_error_code_has_its_class():
    header = (ROOT / "format/include/streamfile/error.hpp").read_text()
    codes = re.findall(r"^    (\w+), +///<", header, re.M)
    assert [sf._errors.from_code(index, b"").code for index in range(len(codes))] == codes != []
