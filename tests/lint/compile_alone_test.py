"""These tests run the real Clang and clang-tidy, on files that include next to nothing."""

import io
import json
import subprocess
from contextlib import redirect_stderr

import compile_alone
from made_up_tree import TreeTest, including
from sources import ROOT

TYPE = "#pragma once\nstruct Type {};\n"
USE = "void use(Type);\n"
# This header is one of those that are precompiled.
COMMON = "format/errors/try.hpp"


class CompileAloneTest(TreeTest):
    def faults(self, files: dict[str, str], *unbuilt: str, has_pubsub: bool = True) -> list[str]:
        """Checks a build that has all the sources in one unity file, but for the `unbuilt`."""
        sources = self.tree({**files, "engine/z.cpp": "", **dict.fromkeys(unbuilt, "")})
        build = sources.root / "build"
        build.mkdir()
        members = [f for f in sources.texts if f.suffix == ".cpp" and str(f) not in unbuilt]
        (build / "unity.cpp").write_text("".join(f"#include<{build}/../{f}>\n" for f in members))
        command = "clang++-19 -I.. -DGIVEN -Wall -MD -MQ a.o -MF a.d -o a.o -c unity.cpp"
        entry = {"directory": str(build), "command": command, "file": "unity.cpp"}
        (build / "compile_commands.json").write_text(json.dumps([entry]))
        return list(compile_alone.check(sources, build, 2, has_pubsub))

    def test_files_get_the_flags_of_their_target(self) -> None:
        needs_flag = "#ifndef GIVEN\n#error\n#endif\n"
        files = {
            "engine/a.hpp": TYPE,
            "engine/b.hpp": needs_flag,
            "engine/a.cpp": including("engine/a.hpp", "b.hpp") + needs_flag,
        }
        self.assert_faults(self.faults(files))

    def test_a_source_that_relies_on_its_group_fails(self) -> None:
        files = {"engine/a.hpp": TYPE, "engine/a.cpp": including("a.hpp"), "engine/b.cpp": USE}
        self.assert_faults(self.faults(files), "engine/b.cpp does not compile")

    def test_a_header_that_relies_on_an_earlier_include_fails(self) -> None:
        files = {
            "engine/a.hpp": TYPE,
            "engine/b.hpp": USE,
            "engine/a.cpp": including("a.hpp", "b.hpp"),
        }
        self.assert_faults(self.faults(files), "engine/b.hpp does not compile")

    def test_a_precompiled_header_hides_no_missing_include(self) -> None:
        files = {f"engine/user{number}.cpp": including(COMMON) + USE for number in range(4)}
        files |= {COMMON: TYPE, "engine/a.hpp": USE, "engine/a.cpp": including("a.hpp", COMMON)}
        self.assert_faults(self.faults(files), "(?s)engine/a.cpp does not compile.*a.hpp:1")

    def test_a_warning_fails(self) -> None:
        self.assert_faults(self.faults({"engine/a.cpp": "void f() { int a; }"}), "unused-variable")

    def test_files_that_no_target_builds_fail(self) -> None:
        faults = self.faults({}, "engine/a.cpp", "engine/a.hpp", "tests/packaging/mistakes.cpp")
        self.assert_faults(faults, "engine/a.cpp is not built", "engine/a.hpp is not built")

    def test_pubsub_files_are_left_out_only_without_the_client_and_with_a_message(self) -> None:
        file = "runtime/pubsub/google/a.cpp"
        self.assert_faults(self.faults({}, file), "is not built")
        with redirect_stderr(io.StringIO()) as said:
            self.assert_faults(self.faults({}, file, has_pubsub=False))
        self.assertIn("1 files", said.getvalue())


class ClangTidyTest(TreeTest):
    def complaints(self, code: str) -> str:
        """Expects the project's .clang-tidy to refuse the code, as a member of a unity file."""
        root = self.tree({"a.cpp": code, "unity.cpp": including("a.cpp")}).root
        command = ["clang-tidy-22", f"--config-file={ROOT}/.clang-tidy", f"{root}/unity.cpp", "--"]
        flags = ["-std=c++20", f"-I{ROOT}", "-Wthread-safety", "-DSTREAMFILE_ASSERTIONS"]
        result = subprocess.run(command + flags, capture_output=True, text=True, check=False)
        self.assertNotEqual(result.returncode, 0)
        return result.stdout

    def test_a_side_effect_in_an_assertion_fails(self) -> None:
        code = including("format/errors/assert.hpp") + "void f(int a) { SF_ASSERT(++a > 0); }"
        self.assertIn("bugprone-assert-side-effect", self.complaints(code))

    def test_a_guarded_field_that_is_used_without_its_mutex_fails(self) -> None:
        code = including("engine/threads/mutex.hpp") + (
            "streamfile::detail::Mutex mutex; int count SF_GUARDED_BY(mutex); void f() { ++count; }"
        )
        self.assertIn("thread-safety", self.complaints(code))
