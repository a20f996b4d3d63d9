"""Which Python `make` builds the environment with."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]


def planned(folder, **versions):
    """What `make` would do, where each of the only Pythons claims the version given."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    for name, minor in versions.items():
        code = f"import sys; sys.version_info = (3, {minor}, 0); $2"
        (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{code}"\n')
        (folder / name).chmod(0o755)
    command = [shutil.which("make"), "--dry-run", "run"]
    return subprocess.run(command, cwd=folder, env={"PATH": folder}, capture_output=True, text=True)


@pytest.mark.parametrize("minor", range(10, 15))
def test_make_takes_the_pythons_that_the_metadata_allows(minor, tmp_path):
    allowed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    done = planned(tmp_path, python3=minor)
    if f"3.{minor}" in SpecifierSet(allowed):
        assert done.stdout.startswith("python3 -m venv .venv")
    else:
        (line,) = done.stderr.splitlines()
        assert (done.returncode, "Install Python 3.13" in line) == (2, True)


def test_make_passes_over_a_python_that_is_too_new(tmp_path):
    done = planned(tmp_path, **{"python3": 14, "python3.12": 12})
    assert done.stdout.startswith("python3.12 -m venv .venv")
