"""Cells run out of order, again, and with mistakes, as they are in JupyterLab."""

import json
import shutil

import pytest

from ppce.evaluation.results import read_results
from ppce.notebook import collect
from ppce.notebook.kernel import project_root
from tests.kernels import as_text, live_kernel

CELLS = {
    "imports": "from ppce.notebook import Run, Settings, by_preset, types",
    "parameters": 'preset: types.Preset = "quick"\nword: str | None = None  # whose neighbours\n'
    'methods: types.Methods = ["zscore"]\nsize: types.Count = by_preset(9, quick=2)\n'
    "settings = Settings(globals())",
    "own method": 'methods = {**settings.methods, "mine": "abtt"}',
    "inputs": 'run = Run("mine", settings)',
    "data": 'run.mark_partial("a few rows")\n(run.folder / "extra.txt").touch()',
    "word": 'run.finding("Word", f"It is {settings.word}.", size=settings.size)',
    "finish": 'run.finish([{"method": m, "value": 1.0} for m in settings.methods], metric="x")',
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def started(folder):
    with live_kernel(folder) as kernel:
        kernel.run(f"%env PPCE_CACHE={folder / 'cache'}")
        yield kernel


@pytest.fixture
def kernel(started):
    shown = [started.text(source, name) for name, source in CELLS.items()]
    assert shown[-1].startswith("Saved in outputs/interactive/mine-quick-")
    return started


def saved(kernel, folder):
    place = kernel.text(CELLS["finish"], "finish").removeprefix("Saved in ").rstrip(".")
    assert (folder / place / "extra.txt").exists()
    return json.loads((folder / place / "run.json").read_text())


def test_an_edited_parameter_shows_at_once_and_a_mixed_run_is_not_saved(kernel, folder):
    edited = CELLS["parameters"].replace("= None", '= "volcano"')
    kernel.run(edited, "parameters")
    kernel.run(CELLS["own method"], "own method")
    assert kernel.text(CELLS["word"], "word") == "It is volcano."
    (refusal,) = kernel.text(CELLS["finish"], "finish").splitlines()
    assert "another word. Run all cells" in refusal
    for name in ("inputs", "data", "word"):
        kernel.run(CELLS[name], name)
    assert saved(kernel, folder)["parameters"]["word"] == "volcano"
    kernel.run(CELLS["parameters"], "parameters")
    assert kernel.text(CELLS["word"], "word") == "It is None."


def test_cells_run_again_leave_the_record_whole_and_the_report_finds_it(kernel, folder):
    for name in ("inputs", "word", "word"):
        kernel.run(CELLS[name], name)
    record = saved(kernel, folder)
    assert record["partial"] == ["a few rows"]
    assert record["findings"] == [{"topic": "Word", "text": "It is None.", "size": 2}]
    assert set(collect(folder / "outputs").table["method"]) == {"raw", "zscore", "mine"}


def run_all(kernel, cells):
    """JupyterLab sends nothing for an empty cell."""
    return [kernel.text(source, name) for name, source in cells.items() if source]


def test_an_erased_finding_is_gone(kernel, folder):
    kernel.run("pass", "word")
    assert saved(kernel, folder)["findings"] == []
    kernel.run(CELLS["word"], "word")
    kernel.deleted = ["word"]
    assert saved(kernel, folder)["findings"] == []
    kernel.run(CELLS["word"], "word")
    run_all(kernel, CELLS | {"word": ""})
    assert saved(kernel, folder)["findings"] == []


COUNTING = {name: CELLS[name] for name in ("imports", "parameters")} | {
    "make": 'run = Run("counting", settings)\nitems = range(settings.size)',
    "count": 'rows = [{"method": "raw", "value": len(items)}]',  # It reads no setting.
    "save": 'run.finish(rows, metric="count")',
}


def with_size(size):
    return COUNTING | {"parameters": CELLS["parameters"].replace("quick=2", f"quick={size}")}


def test_numbers_of_an_earlier_size_are_never_saved_under_a_new_one(kernel, folder):
    assert run_all(kernel, with_size(2))[-1].startswith("Saved")
    assert "another size" in run_all(kernel, with_size(3) | {"count": ""})[-1]
    assert "another size" in run_all(kernel, {n: COUNTING[n] for n in ("make", "save")})[-1]
    assert run_all(kernel, {n: COUNTING[n] for n in ("count", "save")})[-1].startswith("Saved")
    assert "another size" in run_all(kernel, with_size(4) | {"make": ""})[-1]
    assert "another size" in run_all(kernel, with_size(4) | {"count": ""})[-1]
    assert run_all(kernel, with_size(4))[-1].startswith("Saved")
    found = {
        json.loads(file.read_text())["parameters"]["size"]: read_results(
            file.with_name("results.csv")
        )["value"].item()
        for file in folder.glob("outputs/interactive/counting*/run.json")
    }
    assert found == {2: 2, 3: 3, 4: 4}
    for saved_run in folder.glob("outputs/interactive/counting*"):
        shutil.rmtree(saved_run)


@pytest.mark.parametrize(("is_deleted", "tries"), [(True, 1), (False, 2)])
def test_a_scratch_cell_does_not_stop_run_all_for_good(is_deleted, tries, kernel):
    cells = {name: source for name, source in CELLS.items() if name != "finish"}
    run_all(kernel, cells | {"scratch": "run.say('A note.')"})
    kernel.deleted = ["scratch"] * is_deleted
    edited = CELLS | {"parameters": CELLS["parameters"].replace("= None", "= 'other'")}
    ends = [run_all(kernel, edited)[-1].startswith("Saved") for _ in range(tries)]
    assert ends == [False] * (tries - 1) + [True]


def test_a_cell_below_the_end_does_not_stop_run_all(kernel):
    for word in ("one", "two"):
        edited = CELLS["parameters"].replace("= None", f"= {word!r}")
        shown = run_all(kernel, CELLS | {"parameters": edited, "note": "run.say(settings.word)"})
        assert (shown[-2][:5], shown[-1]) == ("Saved", word)


def test_what_was_shown_for_another_value_is_not_saved(kernel):
    kernel.run("word = 'volcano'")
    kernel.run(CELLS["word"], "word")
    kernel.run("word = None")
    assert "another word" in kernel.text(CELLS["finish"], "finish")


def test_two_notebooks_whose_runs_have_one_name_make_two_runs(kernel, folder):
    places = []
    for name in ("a", "b", "a"):
        kernel.run(f"%env JPY_SESSION_NAME={folder / name}.ipynb")
        places.append(run_all(kernel, CELLS)[-1])
        assert saved(kernel, folder)["notebook"] == name
    # New notebooks, even once they are renamed, differ only in their cells' ids.
    kernel.run(f"%env JPY_SESSION_NAME={folder / 'Untitled.ipynb'}")
    places += [run_all(kernel, {n + one: c for n, c in CELLS.items()})[-1] for one in "xy"]
    assert places[0] == places[2]
    assert len(set(places)) == 4


@pytest.mark.parametrize("place", [".", "notebooks", "notebooks/mine/old", "experiments"])
def test_a_notebook_in_a_subfolder_saves_where_the_report_looks(place, tmp_path, monkeypatch):
    for name in ("notebooks", place):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
    (tmp_path / "notebooks/00_start.ipynb").touch()
    monkeypatch.chdir(tmp_path / place)
    assert project_root() == tmp_path


def test_a_mistake_or_an_interrupt_is_one_line(kernel):
    (mistake,) = kernel.text('methods = ["zscroe"]\nsettings.methods').splitlines()
    assert "Did you mean 'zscore'" in mistake
    outputs = kernel.outputs(kernel.start("print(flush=True)\nwhile True: pass", "scratch"))
    next(outputs)
    kernel.manager.interrupt_kernel()
    (line,) = "\n".join(map(as_text, outputs)).splitlines()
    assert "Finished work is in the cache" in line
    assert len(kernel.text("1 / 0").splitlines()) > 2


def test_a_cached_function_that_reads_the_settings_follows_them(kernel):
    define = """from ppce.cache import cached
@cached
def work():
    print("working")
    return sum(settings.size for _ in run.progress([0], "Adding", unit="x"))"""
    kernel.run(define)
    assert [kernel.text(f"size = {n}\nwork()").split() for n in (5, 5, 6)] == [
        ["working", "5"],
        ["5"],
        ["working", "6"],
    ]
    kernel.run(define.replace('run.progress([0], "Adding", unit="x")', "[0]") + "\nwork()")
    assert kernel.text("word = 'unread'\nwork()") == "6"


def test_settings_and_run_describe_themselves(kernel):
    assert kernel.text("settings").startswith("Settings(preset='quick', word=None")
    assert kernel.text("run").startswith("<Run: mine")
    assert "word: whose neighbours" in kernel.text("print(settings.__doc__)")
