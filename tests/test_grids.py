"""Grid files, and what is planned from them. No notebook runs here."""

import shutil

import pytest

from ppce.cli import main as cli
from ppce.cli import notebooks
from ppce.cli.sweeps import needs, slurm
from ppce.cli.sweeps.grid import read_grid
from ppce.cli.sweeps.plan import Plan
from ppce.cli.sweeps.stamps import stamp
from ppce.support.errors import InputError
from ppce.support.files import cache_root
from tests import tiny
from tests.commands import own_notebook

CLEAN = "notebooks: [lexical]\nparameters: {bos: false}\ngrid: {seed: [0, 1], layers: [[0, 2], 3]}"


@pytest.fixture
def grid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text):
        (tmp_path / "grid.yaml").write_text(text, newline="")
        return read_grid(tmp_path / "grid.yaml")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("[lexical]", "04"),
        CLEAN.replace("[lexical]", "[04_Lexical.ipynb, 4, summary]").replace("grid", "Grid"),
        CLEAN.replace("false", "No").replace("[0, 2]", "'2,0'").replace("[0, 1]", "[00, 1, 1]"),
        "\ufeff# A title\r\n---\r\n" + CLEAN.replace("\n", "\r\n\r\n"),
        "notebooks:\n- lexical:\n    grid:\n      seed: 0, 1\n      layers: ['0,2', 3]\n"
        "parameters:\n  tokenizer:\nslurm:\n",
    ],
)
def test_a_grid_as_people_type_it_gives_the_same_runs(grid, text):
    expected = [run.name for run in grid(CLEAN).runs]
    assert [run.name for run in grid(text).runs] == expected
    assert len(set(expected)) == 4


def test_values_take_their_parameters_types_not_yamls(grid, tmp_path):
    own_notebook(tmp_path, 'code = "x"\nrate = 0.1\nspan = "x"\nsizes = [1]\nlanguage = "en"')
    given = "code: 04, rate: 1e-5, span: '1:10', sizes: [02, 3], language: no"
    (run,) = grid(f"notebooks: mine.ipynb\nparameters: {{{given}}}").runs
    expected = {"code": "04", "rate": 1e-5, "span": "1:10", "sizes": [2, 3], "language": "no"}
    assert run.parameters == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no notebook"),
        ("- lexical", "a name, a colon"),
        ("notebook: lexical", "Did you mean 'notebooks'"),
        ("notebooks: 04\ngrid:\n\tseed: [1]", "Line 3 is not valid YAML"),
        ("notebooks: 04\ngrid:\n  seed: [1]\n  seed: [2]", "line 4 is given twice"),
        ("notebooks: 04\ngrid: {sed: [1]}", "Did you mean 'seed'"),
        ("notebooks: 04\ngrid: {seed: []}", "no value"),
        ("notebooks: 04\ngrid: {seed: [1, x]}", "whole number"),
        ("notebooks: 04\ngrid: {layers: ['1:10']}", "Unknown layer"),
        ("notebooks: 04\ngrid: {seed: [{a: 1}]}", "must be text"),
        ("notebooks: 04\nparameters: {model: [a, b]}", "one name or path"),
        ("notebooks: 04\nnamed_by: modle", "Did you mean 'model'"),
        ("notebooks: [{04: {named_by: epochs}}, 05]", "Unknown parameter 'epochs'"),
        ("notebooks: 04\nnamed_by: model\ngrid: {seed: [0, 1]}", "They differ in seed"),
        ("notebooks: 04\nnamed_by: model\ngrid: {model: [a/m, b/M]}", "They differ in model"),
        ("notebooks: 04\nnamed_by: [methods, vocabulary, benchmarks, model, corpus]", "too long"),
        ("notebooks: 04\nparameters: {seed: 1}\ngrid: {seed: [2]}", "Keep one"),
        (f"notebooks: 04\ngrid: {{seed: &a {list(range(200))}, resamples: *a}}", "the limit"),
    ],
)
def test_a_bad_grid_names_its_fault(grid, text, cause):
    with pytest.raises(InputError, match=cause):
        grid(text)


def test_named_by_gives_plain_folder_names_that_other_parameters_leave_alone(grid):
    text = """
named_by: model
parameters: {model: org/../my model, seed: SEED}
notebooks:
  - lexical
  - glue:
      named_by: [tasks, max_contexts]
      grid: {tasks: [[stsb, mrpc], rte]}
"""
    for seed in "01":
        assert [run.name for run in grid(text.replace("SEED", seed)).runs] == [
            "04_lexical-my_model",
            "05_glue-my_model-tasks=stsb_mrpc-max_contexts=1",
            "05_glue-my_model-tasks=rte-max_contexts=1",
        ]


def test_a_folder_that_keeps_its_name_is_out_of_date_once_a_parameter_changes(grid, tmp_path):
    own_notebook(tmp_path, "rate = 0.1\nsize = 1")
    text = "notebooks: mine.ipynb\nnamed_by: size\nparameters: {rate: RATE}"
    (one,), (other,) = (grid(text.replace("RATE", rate)).runs for rate in ("0.1", "0.2"))
    assert one.name == other.name == "mine-size=1"
    assert stamp(one) != stamp(other)


def test_runs_share_an_extraction_and_skip_axes_that_they_lack(grid, tmp_path):
    planned = grid(
        "notebooks: [02, 04]\nextraction_jobs: 2\n"
        "grid: {model: [a/b, c/d], layers: [1, 2, 99], methods: [zscore, abtt]}"
    )
    plan = Plan(planned, tmp_path)
    assert [len(stage.steps) for stage in plan.stages()] == [1, 2 * 2, 6 + 12]
    assert [need.layers_of(12) for need in plan.needs] == [[1, 2], [1, 2]]
    shared_out = [s.name for i in range(5) for s in plan.shard_steps(i, 5) if s.action == "run"]
    assert sorted(shared_out) == sorted(run.name for run in planned.runs)


@pytest.mark.parametrize(
    ("name", "runs"), [("paper", 4 * (3 + 6 * 13 * 3)), ("cpu", 10), ("slurm", 6)]
)
def test_the_shipped_grids_are_valid(name, runs, real_data):
    shipped = read_grid(notebooks.shipped_folder() / f"sweeps/{name}.yaml")
    assert len(shipped.runs) == runs
    assert slurm.resources(shipped.slurm)["time"] >= 60


def test_any_change_of_weights_data_or_notebook_changes_the_stamp(
    grid, tiny_model, corpus, tmp_path
):

    shutil.copytree(tiny_model("bert"), "model")
    shutil.copy(corpus, "corpus.txt")
    notebook = shutil.copy(notebooks.find_notebook("04").path, tmp_path / "copy.ipynb")
    (tmp_path / "pairs.csv").write_text("cat,dog,1\ncar,dog,2\n")

    def now():
        needs._sha256.cache_clear()
        needs._contents.cache_clear()
        given = "model: model, corpus: corpus.txt, benchmarks: pairs.csv"
        return stamp(grid(f"notebooks: copy.ipynb\nparameters: {{{given}}}").runs[0])

    stamps = [now(), now()]
    for change in (
        lambda: tiny.save_model("bert", tmp_path / "model", seed=1),
        lambda: (tmp_path / "corpus.txt").write_text("A cat."),
        lambda: (tmp_path / "pairs.csv").write_text("cat,dog,3\ncar,dog,2\n"),
        lambda: notebook.write_text(notebook.read_text().replace("Three kinds", "3 kinds")),
    ):
        change()
        stamps.append(now())
    assert len(set(stamps)) == len(stamps) - 1
    assert stamps[0] == stamps[1]


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ("hidden_size: 200000", "memory.*Lower.*hidden_size"),
        ("hidden_size: 4", "free. Lower layers"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_starts(
    grid, given, fix, tiny_model, corpus, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("ppce.support.resources.free_disk", lambda path: 10)
    task = tiny.save_glue(tmp_path)[0]
    grid(
        f"notebooks: glue\nparameters: {{model: {tiny_model('bert')}, corpus: {corpus}, "
        f"tasks: {task}, {given}}}"
    )
    assert cli.main(["sweep", "grid.yaml", "--dry-run"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("1 run:", "Disk:", "Memory:", "Time:", "refused"))
    with pytest.raises(InputError, match=f"needs about.*{fix}"):
        cli._sweep(cli._parser().parse_args(["sweep", "grid.yaml"]))
    assert not (tmp_path / "outputs").exists()
    assert not (cache_root() / "embeddings").exists()


def test_editing_an_imported_module_changes_the_notebooks_checksum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = str(own_notebook(tmp_path, "x = 0", "from my_methods import Clipped"))
    (tmp_path / "my_methods.py").write_text("import helpers")
    before = notebooks.find_notebook(notebook).checksum
    (tmp_path / "unrelated.py").write_text("x = 1")
    assert notebooks.find_notebook(notebook).checksum == before
    (tmp_path / "helpers.py").write_text("LIMIT = 2")
    assert notebooks.find_notebook(notebook).checksum != before


@pytest.mark.parametrize("given", ["treebank = 'bank'", "corpus = 'bank/*.conllu'"])
def test_a_folder_or_glob_of_a_users_notebook_is_in_its_stamp(given, grid, tmp_path):
    own_notebook(tmp_path, given)
    bank = tiny.save_treebank(tmp_path / "bank")
    (run,) = grid("notebooks: mine.ipynb").runs
    before = stamp(run)
    (bank / "xx-dev.conllu").write_text("changed")
    assert stamp(run) != before


def test_a_range_in_the_grid_is_a_run_for_each(grid):
    assert [run.label for run in grid("notebooks: 04\ngrid: {seed: 1-3}").runs] == [
        f"seed={seed}" for seed in (1, 2, 3)
    ]
