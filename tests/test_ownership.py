import errno
import html
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ppce.support import ownership
from ppce.support.errors import InputError
from ppce.support.private_paths import recall_path, remember_path, without_paths


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def publish(folder, files, kind="run"):
    with ownership.staging_in(folder.resolve().parent) as staging:
        put(staging, files)
        ownership.publish(staging, folder, kind, last="run.json")


def content(folder):
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_text() for file in files}


def test_only_the_files_that_ppce_wrote_are_replaced_or_deleted(tmp_path):
    run = tmp_path / "run"
    publish(run, {"run.json": "1", "old.png": "1", "model/a": "1", "results.csv": "1"})
    put(run, {"notes.txt": "mine", "model/b": "mine", "results.csv": "edited", "new.png": "mine"})
    ownership.check_folder(run, "run")
    publish(run, {"run.json": "2", "results.csv": "2", "new.png": "2"})
    assert content(run) == {
        **{"run.json": "2", "results.csv": "2", "new.png": "2"},
        **{"notes.txt": "mine", "model/b": "mine"},
        **{"results.yours-1.csv": "edited", "new.yours-1.png": "mine"},
    }
    assert [one.name for one in tmp_path.iterdir()] == ["run"]


def test_what_is_in_the_way_is_refused_first(tmp_path):
    publish(tmp_path / "out", {"report.tex": "1", "report.csv": "1"}, "report")
    put(tmp_path, {"out/report.tex": "edited", "paper/report.tex": "mine", "file": ""})
    (tmp_path / "dangling").symlink_to("nowhere")
    ownership.check_files(tmp_path / "out", "report", ["report.csv", "report.html"])
    for folder in ("out", "paper"):
        with pytest.raises(InputError, match=r"report\.tex"):
            ownership.check_files(tmp_path / folder, "report", ["report.tex"])
    for name in ("out", "paper", "file", "dangling"):
        with pytest.raises(InputError, match=name):
            ownership.check_folder(tmp_path / name, "run")


def test_a_link_and_the_working_folder_stay_what_they_are(tmp_path, monkeypatch):
    for name in ("real", "here"):
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path / "here")
    for folder in (tmp_path / "link", Path()):
        with ownership.staging_in(folder) as staging:
            ownership.check_folder(folder, "export")
            put(staging, {"a/b": "1"})
            ownership.publish(staging, folder, "export")
    assert (tmp_path / "link").is_symlink()
    assert content(tmp_path / "real") == content(Path()) == {"a/b": "1"}


def test_the_folders_of_earlier_versions_are_recognised(tmp_path):
    old = next((Path(__file__).parent / "formats").glob("05_glue*"))
    run = Path(shutil.copytree(old, tmp_path / "run", copy_function=shutil.copy))
    put(run, {"mine.png": "mine", "edited.csv": "edited"})
    before = content(run)
    ownership.check_folder(run, "run")
    publish(run, new := {"run.json": "2", "results.csv": "2", "edited.csv": "2"})
    aside = {name.replace(".", ".yours-1."): before[name] for name in new}
    assert content(run) == new | aside | {"mine.png": "mine"}

    copy = tmp_path / "copy"  # As after cp -r, the edit is no newer than the rest.
    put(copy, {"report.tex": "edited", "report.html": "<title>ppce report</title>"})
    ownership.check_files(copy, "report", ["report.tex", "report.html"])
    publish(copy, {"report.tex": "new", "report.html": "new"}, "report")
    assert content(copy)["report.yours-1.tex"] == "edited"
    put(tmp_path, {"report.html": "<title>My report</title>"})
    with pytest.raises(InputError):
        ownership.check_files(tmp_path, "report", ["report.html"])


def test_what_a_killed_process_left_is_cleared_and_a_live_one_is_not(tmp_path):
    code = (
        "import os, pathlib, sys; from ppce.support.ownership import staging_in\n"
        "with staging_in(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path], check=False).returncode == (
        -signal.SIGKILL
    )
    assert any(tmp_path.iterdir())
    with ownership.staging_in(tmp_path) as live, ownership.staging_in(tmp_path):
        assert live.is_dir()
    assert not any(tmp_path.iterdir())


def test_a_full_disk_is_named_and_costs_no_earlier_file(tmp_path):
    publish(tmp_path / "run", {"run.json": "1"})
    with pytest.raises(OSError, match=tmp_path.name), ownership.staging_in(tmp_path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert content(tmp_path) == {"run/run.json": "1"}


def test_paths_are_hidden_and_stay_distinct(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "Ann Lee"))
    paths = [f"{home}/a/data.csv", f"{home}/b/data.csv", "/home/bob/data.csv"]
    hidden = without_paths(paths)
    assert len(set(hidden)) == 3
    assert {Path(one).name for one in hidden} == {"data.csv"}
    text = without_paths({"text": f"In {home}, '{paths[0]}' beats {paths[1]}."})["text"]
    assert text == f"In ~, '{hidden[0]}' beats {hidden[1]}."
    assert without_paths(text) == text
    far = {"data": ["/cluster/ann/data.csv"]}
    assert "ann" not in str(without_paths(far, given=far))


@pytest.mark.parametrize(
    "text", ["/person/artist", "a/tmp/b", "https://a.org/home/b", "</td>", "1 / 2"]
)
def test_what_only_looks_like_a_path_stays(text):
    assert without_paths(f"the label {text}") == f"the label {text}"


@pytest.mark.parametrize(
    "folder", ["Acme Layoffs/ann smith", "Box (ann smith)/a", "R&D - ann smith"]
)
@pytest.mark.parametrize(
    "text", ["{}", "It read {}, 3/4 of it.", "file://{}", "\x1b[32m{}\x1b[0m", "'a\\n{}'"]
)
def test_a_folders_name_may_hold_anything(folder, text, tmp_path):
    path = tmp_path / folder / "staff.csv"
    put(path.parent, {path.name: ""})
    expected = text.format(remember_path(path))
    assert without_paths(text.format(path)) == without_paths(expected) == expected
    assert "smith" not in without_paths(html.escape(f"In {path}."))
    far = f"/cluster/{folder}/staff.csv"
    assert "smith" not in without_paths(text.format(far), given={"data": far})
    assert "smith" not in without_paths(f"/home/gone/{folder}/staff.csv")


def test_a_remembered_path_is_found_on_this_machine_alone(tmp_path, monkeypatch):
    name = remember_path(tmp_path / "best")
    assert name == without_paths(str(tmp_path / "best"))
    assert recall_path(name) == tmp_path / "best"
    monkeypatch.setenv("PPCE_CACHE", str(tmp_path / "elsewhere"))
    assert recall_path(name) is None
