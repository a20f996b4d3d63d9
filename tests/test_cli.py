"""The command line and the notebooks, through papermill and real kernels."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

from ppce.cli import notebooks, pages
from ppce.cli.execute import execute
from ppce.cli.kernel_process import Kernels
from ppce.evaluation.results import read_results
from ppce.notebook import folders
from ppce.support.errors import InputError
from tests import tiny
from tests.commands import command, options, own_notebook, results_of

READS_A_FILE = [
    "from ppce.notebook import Run, Settings",
    'data = "r.csv"\nsettings = Settings(globals())',
    """run = Run("mine", settings)
print(settings.data, text := open(settings.data).read()[:5])
(run.folder / "probe.txt").write_text(text)
run.finding("Size", f"{settings.data} has {len(text)} letters.", "And so on. " * 50)
run.finish([{"task": settings.data, "value": len(text), "method": "raw"}], metric="size")""",
]


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (options(corpus="absent.txt"), "Give a file"),
        (options(corpus="empty.txt"), "is empty"),
        (options(benchmarks="absent.csv"), "Check the path"),
        (options(model="no-one/no-model"), "Give a folder, or a hub id"),
        (options(model="broken"), "save the checkpoint again"),
        (options(methods="zscor"), "Did you mean 'zscore'"),
        (options(layers="99"), "Choose from 0, 1, 2, 3"),
        (options(layer="1"), "Did you mean 'layers'"),
        (["lexicon"], "Choose from: 00_start"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gives_one_line_and_no_result(arguments, fix, tiny_model, tmp_path):
    (tmp_path / "empty.txt").touch()
    shutil.copytree(tiny_model("bert"), tmp_path / "broken")
    (tmp_path / "broken/model.safetensors").write_bytes(b"cut off")
    model = [] if "model" in arguments else options(model=tiny_model("bert"))
    done = command("run", "04", *arguments, *model, cwd=tmp_path, HF_HUB_OFFLINE="1")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert fix in line
    assert not list(tmp_path.glob("outputs/*"))


def test_a_users_notebook_gets_typed_values_this_python_and_live_progress(tmp_path):
    spec = tmp_path / "kernels/python3"
    spec.mkdir(parents=True)
    (spec / "kernel.json").write_text(
        '{"argv": ["false"], "language": "python", "display_name": "x"}'
    )
    notebook = own_notebook(
        tmp_path,
        'query = "a=b"\nflag = True\nrate = 0.1\nsizes = [1]',
        "assert (query, flag, rate, sizes) == ('007', False, 1e-5, [2, 3])",
        "import ppce.support.progress as p\np.SECONDS_BETWEEN_LOG_LINES = 0\n"
        "with p.progress('Counting', unit='x', total=2) as advance:\n    advance(1)",
    )
    given = options(query="007", flag="false", rate="1e-5", sizes="2,3")
    done = command(
        "run", notebook, *given, "--out", "o{ut}", cwd=tmp_path, JUPYTER_PATH=str(tmp_path)
    )
    assert done.returncode == 0, done.stderr
    assert "Counting:  50%" in done.stderr
    assert (tmp_path / "o{ut}/report.html").exists()


def test_a_fault_in_a_cell_is_named_and_kept_for_reading(tmp_path):
    done = command("run", own_notebook(tmp_path, "x = 0", "1 / x"), cwd=tmp_path)
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (1, True)
    assert [path.name for path in tmp_path.glob("outputs/[!.]*")] == ["mine.failed.ipynb"]
    results_of(own_notebook(tmp_path, *READS_A_FILE), tmp_path / "outputs", data=__file__)
    assert not list(tmp_path.glob("outputs/*failed*"))


def test_a_users_own_report_stops_the_command_before_any_work(tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/report.tex").write_text("mine")
    notebook = own_notebook(tmp_path, "open('ran', 'w')")
    done = command("run", notebook, "--out", "paper", cwd=tmp_path)
    assert (done.returncode, "report.tex" in done.stderr) == (1, True)
    assert [file.read_text() for file in tmp_path.glob("paper/*")] == ["mine"]
    assert not (tmp_path / "ran").exists()


def test_a_repeated_run_keeps_notes_and_the_results_of_other_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook, out = own_notebook(tmp_path / "notebooks", *READS_A_FILE), tmp_path / "outputs"
    (tmp_path / "notebooks/r.csv").write_text("one")  # Beside the notebook, as in JupyterLab.
    results_of(notebook, out)
    (run,) = out.iterdir()
    (run / "notes.txt").write_text("mine")
    results_of(notebook, out)
    assert list(out.iterdir()) == [run]
    (tmp_path / "notebooks/r.csv").write_text("three")
    assert results_of(notebook, out)["value"].item() == 5
    (earlier,) = out.glob("earlier/*")
    assert read_results(earlier / "results.csv")["value"].item() == 3
    assert (earlier / "probe.txt").read_text() == "one"
    assert (run / "notes.txt").read_text() == "mine"
    assert folders.finished_runs(out) == [run]


def test_no_file_holds_a_path_and_the_command_ends_in_ten_lines(tmp_path):
    (data := tmp_path / "r.csv").write_text("one")
    notebooks = [own_notebook(tmp_path, *READS_A_FILE, name=name) for name in ("a", "b")]
    done = command("run", *notebooks, *options(data=data), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "r.csv has" in done.stdout
    assert len(done.stdout.splitlines()[4:]) <= 10
    files = [file for file in tmp_path.glob("outputs/**/*") if file.is_file()]
    assert [file.name for file in files if bytes(tmp_path) in file.read_bytes()] == []


def test_a_folder_that_is_no_run_or_a_newer_one_is_refused_before_any_work(tmp_path):
    notebook = notebooks.find_notebook(str(own_notebook(tmp_path, "1 / 0")))
    for name, content in {"notes.txt": "mine", "run.json": '{"format_version": 99}'}.items():
        (file := tmp_path / name.partition(".")[0] / name).parent.mkdir()
        file.write_text(content)
        with pytest.raises(InputError, match=file.parent.name), Kernels() as kernels:
            execute(notebook, {}, tmp_path, kernels, name=file.parent.name)
        assert file.read_text() == content


def test_the_published_run_folders_open_whole():
    runs = folders.finished_runs(Path(__file__).with_name("formats"))
    for run in [*runs, *folders.finished_runs(Path(__file__).parents[1] / "outputs/reproduction")]:
        folders.check_results(run, folders.read_record(run))
        folders.check_free(run)
    assert runs


def test_a_kernel_that_loses_a_race_as_it_closes_prints_no_traceback(tmp_path):
    # Its control thread flushes the output while its main thread closes the sockets.
    delay = """
import sys, threading, time
pub = sys.stdout.pub_thread
def late(task, now=pub.schedule, pub=pub, thread=threading.current_thread, sleep=time.sleep):
    if thread().name != "Control":
        return now(task)
    pipe = pub._event_pipe
    sleep(0.5)
    pub._events.append(task)
    pipe.send(b"")
pub.schedule = late
"""
    done = command("run", own_notebook(tmp_path, delay), cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_run_goes_on_if_a_cell_ends_just_before_its_widget_is_answered(tmp_path):
    slow_to_answer = """
import sys, time
from nbclient.output_widget import OutputWidget
from ppce.cli.main import main
at_once = OutputWidget.sync_state
OutputWidget.sync_state = lambda widget: time.sleep(1) or at_once(widget)
sys.exit(main())
"""
    cell = "import ipywidgets, time\nwith ipywidgets.Output(): print('shown')\ntime.sleep(0.3)"
    argv = [sys.executable, "-c", slow_to_answer, "run", own_notebook(tmp_path, cell)]
    assert subprocess.run(argv, cwd=tmp_path, timeout=60, check=False).returncode == 0
    assert list(tmp_path.glob("outputs/mine*/mine.ipynb"))


def test_init_overwrites_nothing_and_local_notebooks_win(tmp_path, monkeypatch):
    edited = own_notebook(tmp_path / "notebooks", "edited = True", name="04_lexical")
    assert command("init", tmp_path, cwd=tmp_path).returncode == 0
    assert (tmp_path / "notebooks/01_variance.ipynb").exists()
    monkeypatch.chdir(tmp_path)
    for name in ("lexical", "04", "4", "04_lexical", str(edited)):
        assert notebooks.find_notebook(name).defaults == {"edited": True}


def test_data_list(tmp_path):
    listed = dict(
        line.split(maxsplit=1) for line in command("data", "list", cwd=tmp_path).stdout.splitlines()
    )
    assert (listed["ws353"], listed["men"]) == ("embedded", "not downloaded")


def test_a_bad_equation_does_not_cost_the_page():
    node = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_markdown_cell(r"$x^$ and $\frac{a}{b}$")]
    )
    page = pages.notebook_page(node, "<title>")
    assert "<code>x^</code>" in page
    assert "<mfrac>" in page


def test_neurons_give_the_same_from_exported_activations(tiny_model, tmp_path):
    given = options(treebank=tiny.save_treebank(tmp_path / "bank"), keep="0.1", epochs=2)
    first = options(
        model=tiny_model("bert"), export_activations="true", text="<b> cat", neuron="1,1"
    )
    done = command("run", "neurons", *given, *first, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "&lt;b&gt;</span>" in next(tmp_path.glob("outputs/06*/*.html")).read_text()
    second = options(activations=next(tmp_path.glob("outputs/06*/activations.hdf5")))
    done = command("run", "neurons", *given, *second, "--out", "again", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    direct, imported = (
        read_results(next(tmp_path.glob(f"{out}/06*/results.csv"))) for out in ("outputs", "again")
    )
    pd.testing.assert_frame_equal(direct.drop(columns="model"), imported.drop(columns="model"))
    shares = direct.query("metric == 'salient_share' and variant == ''").groupby(
        ["method", "train_seed"]
    )["value"]
    assert shares.sum().tolist() == pytest.approx([1] * 4)


def test_the_links_to_the_manual_work_in_a_copy_and_in_its_runs(tmp_path):
    def targets(file):
        return [
            file.parent / one
            for one in re.findall(r"\]\((?!http)([^)#\s]*[./][^)#\s]+)", file.read_text())
        ]

    project, elsewhere = tmp_path / "project", tmp_path / "scratch"
    assert command("init", project, cwd=tmp_path).returncode == 0
    mine = own_notebook(project / "notebooks", "size = 1")
    node = nbformat.read(mine, 4)
    node.cells.append(nbformat.v4.new_markdown_cell("See [the methods](../docs/methods.md#glue)."))
    nbformat.write(node, mine)
    for out in (project / "outputs/first", elsewhere):
        assert command("run", "mine", "--out", out, cwd=project).returncode == 0
    files = [*project.rglob("*.md"), *project.rglob("*.ipynb"), *elsewhere.rglob("*.ipynb")]
    links = [link for file in files for link in targets(file)]
    assert len(links) > 100
    assert [link for link in links if not link.exists()] == []
    assert (
        "(../../../docs/methods.md#glue)"
        in next(project.glob("outputs/*/mine*/*.ipynb")).read_text()
    )
    assert "the methods (docs/methods.md)" in next(elsewhere.glob("mine*/*.ipynb")).read_text()


def test_a_waiting_kernel_ends_with_a_command_that_fails():
    with pytest.raises(KeyError), Kernels(2):
        waiting = [
            one for one in psutil.Process().children() if "kernel_process" in one.cmdline()[-1]
        ]
        raise KeyError
    assert [one.is_running() for one in waiting] == [False]
