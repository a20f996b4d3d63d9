"""Keep a copy's links to the manual alive, or else turn them into the names of their files."""

import os
import re
from pathlib import Path

_RELATIVE_LINK = re.compile(r"(?<!`)!?\[(?P<text>[^\]]*)\]\((?P<file>\.\./[\w./=+-]+)(#[^)]*)?\)")


def relinked(markdown: str, *, written_in: Path, read_in: Path) -> str:
    """For a text that moves between two folders. Links within a project stay links.

    A link to a file outside the project that holds `read_in` would tell the names of this machine's
    folders, and be dead on any other.
    """
    project, read_in = written_in.resolve().parent, read_in.resolve()

    def moved(link: re.Match[str]) -> str:
        target = (written_in / link["file"]).resolve()
        if target.exists() and all(one.is_relative_to(project) for one in (target, read_in)):
            path = os.path.relpath(target, read_in)
            return link[0].replace(f"]({link['file']}", f"]({path}")
        return f"{link['text']} ({link['file'].removeprefix('../')})"

    return _RELATIVE_LINK.sub(moved, markdown)
