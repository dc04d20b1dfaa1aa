"""Gathers the pages of the manual into one folder, from which MkDocs builds the site.

usage: gather.py FOLDER

It starts at the README and follows the links, so the pages keep the paths that they have in the
source tree. A link to a source file gets a page that shows that file.
"""

import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The path of a link that has no scheme, such as https.
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
LANGUAGES = {".cpp": "cpp", ".hpp": "cpp", ".c": "c", ".h": "c", ".py": "python"}


def gather(path: Path, folder: Path) -> str:
    """Copies a file and all that it links to, and returns what a link must add to its name."""
    name = path.relative_to(ROOT)
    suffix = "" if path.suffix in (".md", ".svg") else ".md"
    copy = folder / f"{name}{suffix}"
    if copy.exists():
        return suffix
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, copy)

    def follow(link: re.Match[str]) -> str:
        target = (path.parent / link[0]).resolve()
        if not target.is_file():
            sys.exit(f"{name} links to {link[0]}, which is not a file")
        return link[0] + gather(target, folder)

    if suffix:
        language = LANGUAGES.get(path.suffix, "text")
        copy.write_text(f"# {name}\n\n````{language}\n{path.read_text()}````\n")
    elif path.suffix == ".md":
        copy.write_text(LINK.sub(follow, path.read_text()))
    return suffix


def main(folder: Path) -> None:
    gather(ROOT / "README.md", folder)
    for page in (ROOT / "docs").rglob("*.md"):
        if not (folder / page.relative_to(ROOT)).exists():
            sys.exit(f"no link leads from the README to {page.relative_to(ROOT)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
