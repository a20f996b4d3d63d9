"""Tell the user's own modules from libraries, and list those that a notebook has imported.

`ppce run` loads this file into its kernel as an IPython extension.
"""

import json
import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

from ppce.support.files import file_sha256, write_text
from ppce.support.private_paths import HIDDEN, recall_path, remember_path

LIST = "own_modules.json"
# The second is a module that torch writes to a temporary folder.
_NOT_THE_USERS = ("ppce.", "_remote_module_", "__")


def is_installed(file: Path) -> bool:
    """Whether it came with Python or with a library. An editable install is the user's own."""
    in_a_library = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return in_a_library or file.is_relative_to(sysconfig.get_path("stdlib"))


def load_ipython_extension(shell: Any) -> None:
    """After each cell, add the checksums of newly imported modules to a list in the run folder."""
    listing, start = Path(os.environ["PPCE_RUN_DIR"], LIST), Path.cwd()
    seen, checksums = set(sys.modules), dict[str, str]()

    def note(_result: object) -> None:
        for name in sorted(sys.modules.keys() - seen):
            seen.add(name)
            file = Path(getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or "")
            if not (f"{name}.".startswith(_NOT_THE_USERS) or is_installed(file)) and file.is_file():
                checksums[_name_of(file.resolve(), start)] = file_sha256(file)
                write_text(listing, json.dumps(checksums, indent=1, sort_keys=True))

    shell.events.register("post_run_cell", note)


def _name_of(file: Path, start: Path) -> str:
    return str(file.relative_to(start)) if file.is_relative_to(start) else remember_path(file)


def checksums_in(folder: Path) -> dict[str, str]:
    """By file, of the user's modules that the run in `folder` imported."""
    return json.loads((folder / LIST).read_bytes()) if (folder / LIST).exists() else {}


def are_unchanged(folder: Path) -> bool:
    for name, checksum in checksums_in(folder).items():
        file = recall_path(name) if name.startswith(HIDDEN) else name
        if not (file and Path(file).is_file() and file_sha256(Path(file)) == checksum):
            return False
    return True
