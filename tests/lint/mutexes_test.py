import mutexes
from made_up_tree import TreeTest

PRIVATE = "engine/log/log.hpp"


class MutexesTest(TreeTest):
    def expect(self, file: str, text: str, *patterns: str) -> None:
        self.assert_faults(mutexes.check(self.tree({file: text})), *patterns)

    def test_private_code_and_tests_may_have_no_standard_mutex_even_with_a_comment(self) -> None:
        for file in (PRIVATE, "tests/support/a.cpp"):
            for kind in ("mutex", "recursive_mutex", "shared_mutex", "condition_variable_any"):
                self.expect(file, f"// Why.\nstd::{kind} a;", f"{file}:2: replace std::{kind} ")
        self.expect(PRIVATE, "auto a = std::make_shared<std::mutex>();", "replace std::mutex")

    def test_where_a_standard_mutex_is_allowed_it_needs_a_comment(self) -> None:
        for file in ("examples/a/a.hpp", "engine/include/streamfile/a.hpp", str(mutexes.WRAPPERS)):
            self.expect(file, "/// Guards b.\nstd::mutex a;")
            self.expect(file, "mutable std::mutex a;\n// Too late.", ":1: say what a is for")

    def test_frozen_programs_are_left_alone(self) -> None:
        self.expect("tests/compatibility/1.0/a.cpp", "std::mutex a;")

    def test_a_mutex_guards_a_field_or_has_a_comment(self) -> None:
        self.expect(PRIVATE, "Mutex mutex_;\nint a_ SF_GUARDED_BY(mutex_);")
        self.expect(PRIVATE, "Mutex mutex;\nint a_ SF_GUARDED_BY(shared_->mutex);")
        self.expect(PRIVATE, "/// Makes callers take turns.\nRecursiveMutex mutex_;")

    def test_a_mutex_that_says_nothing_fails(self) -> None:
        for declaration in (
            "mutable Mutex mutex_;",
            "static detail::RecursiveMutex mutex_{};",
            "std::shared_ptr<Mutex> mutex_;",
            "std::array<detail::Mutex, 4> mutex_;",
            "// Not directly above.\n\nMutex mutex_;",
            "int a;  // About a.\nMutex mutex_;",
            "Mutex mutex_;\nint a_ SF_GUARDED_BY(other_mutex_);",
            "Mutex mutex_;\n// int a_ SF_GUARDED_BY(mutex_);",
        ):
            self.expect(PRIVATE, declaration, "mark what mutex_ guards")

    def test_references_comments_and_strings_declare_nothing(self) -> None:
        self.expect(PRIVATE, 'void f(Mutex& a);\nLock<Mutex> b{a};\nf("Mutex c;");  // std::mutex')
