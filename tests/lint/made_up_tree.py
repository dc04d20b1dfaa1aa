"""The base of the tests of the lint checks."""

import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from sources import Sources


def including(*names: str) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


class TreeTest(unittest.TestCase):
    def tree(self, files: dict[str, str]) -> Sources:
        """Writes the files into a new folder, which is removed after the test."""
        root = Path(self.enterContext(TemporaryDirectory())).resolve()
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return Sources(root)

    def assert_faults(self, faults: list[str], *patterns: str) -> None:
        """Expects one fault for each regular expression, in the same order."""
        self.assertEqual(len(faults), len(patterns), faults)
        for fault, pattern in zip(faults, patterns, strict=True):
            self.assertRegex(fault, pattern)
