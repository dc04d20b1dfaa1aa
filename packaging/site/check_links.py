"""Checks that every link within a built site leads to a file, and to an anchor that it has.

usage: check_links.py FOLDER
"""

import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.links: set[str] = set()
        self.anchors: set[str] = set()
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.links |= {value for name, value in attrs if value and name in ("href", "src")}
        self.anchors |= {value for name, value in attrs if value and name in ("id", "name")}


def broken_links(site: Path) -> Iterator[str]:
    # MkDocs gives this page absolute links, since a server shows it at any path.
    pages = {path: Page(path) for path in site.rglob("*.html") if path.name != "404.html"}
    if not pages:
        yield f"{site} has no pages"
    for path, page in pages.items():
        for link in sorted(page.links):
            parts = urlsplit(link)
            if parts.scheme:
                continue
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            anchor = unquote(parts.fragment)
            if not target.exists() or (anchor and anchor not in pages[target].anchors):
                yield f"{path.relative_to(site)} has a broken link to {link}"


if __name__ == "__main__":
    sys.exit("\n".join(broken_links(Path(sys.argv[1]).resolve())) or None)
