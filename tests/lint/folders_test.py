import folders
from made_up_tree import TreeTest, including


class FoldersTest(TreeTest):
    def expect(self, files: dict[str, str], *patterns: str) -> None:
        self.assert_faults(folders.check(self.tree(files)), *patterns)

    def test_includes_that_point_one_way_pass(self) -> None:
        self.expect(
            {
                "format/include/streamfile/error.hpp": "#include <string>\n",
                "engine/io/disk.hpp": "#include <streamfile/error.hpp>\n",
                "engine/io/disk.cpp": including("disk.hpp"),
                "examples/shop/main.cpp": "#include <streamfile/error.hpp>\n",
                "tests/engine/io/disk_test.cpp": including("engine/io/disk.hpp"),
            }
        )

    def test_a_cycle_through_a_third_folder_is_printed_step_by_step(self) -> None:
        files = {
            "engine/a/a.hpp": "",
            "engine/a/a.cpp": including("engine/b/b.hpp"),
            "engine/b/b.hpp": including("engine/c/c.hpp"),
            "engine/c/c.hpp": including("engine/a/a.hpp"),
        }
        self.expect(
            files,
            "folders include each other: engine/a -> engine/b -> engine/c -> engine/a\n"
            "  engine/a/a.cpp includes engine/b/b.hpp\n"
            "  engine/b/b.hpp includes engine/c/c.hpp\n"
            "  engine/c/c.hpp includes engine/a/a.hpp$",
        )

    def test_a_folder_and_its_subfolder_are_two_and_every_cycle_is_reported(self) -> None:
        files = {
            f"{top}/{name}": including(other.format(top))
            for top in ("bench", "tests")
            for name, other in (("a.hpp", "sub/b.hpp"), ("sub/b.hpp", "{}/a.hpp"))
        }
        self.expect(files, "bench -> bench/sub", "tests -> tests/sub")

    def test_public_headers_count_as_their_folder(self) -> None:
        files = {
            "engine/include/streamfile/store.hpp": including("engine/log/log.hpp"),
            "engine/log/log.hpp": "#include <streamfile/store.hpp>\n",
        }
        self.expect(files, "not installed", "each other: engine/include/streamfile -> engine/log")

    def test_an_include_may_not_point_up_the_layers(self) -> None:
        files = {
            "runtime/include/streamfile/app.hpp": "",
            "engine/a.cpp": including("streamfile/app.hpp", "tests/support/fork.hpp"),
        }
        self.expect(files, "engine lies below runtime", "engine lies below tests")

    def test_an_example_sees_only_public_headers(self) -> None:
        self.expect({"examples/a/main.cpp": including("engine/io/disk.hpp")}, "not installed")

    def test_an_include_gives_its_path_from_the_root(self) -> None:
        self.expect({"engine/a/a.cpp": including("../b/b.hpp")}, "from the project's root")

    def test_a_folder_of_tests_needs_a_folder_of_sources(self) -> None:
        files = {"runtime/app/a.cpp": "", "tests/runtime/app/old/a.cpp": "", "tests/fuzz/a.cpp": ""}
        self.expect(files, "tests/runtime/app/old mirrors nothing")
