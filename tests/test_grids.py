"""Grid files, and what is planned from them. No notebook runs here."""

import shutil

import pytest

from ppce.cache import keys
from ppce.cli import main as cli
from ppce.cli import notebooks
from ppce.cli.sweeps import slurm
from ppce.cli.sweeps.extractions import united_layers
from ppce.cli.sweeps.grid import read_grid
from ppce.cli.sweeps.run_keys import key_of
from ppce.cli.sweeps.work_left import Plan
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
        ("notebooks: 04\ngrid:\n  seed: [1]\n  seed: [2]", "Line 4 .*duplicate key"),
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
    assert key_of(one) != key_of(other)


def test_runs_share_an_extraction_and_skip_axes_that_they_lack(grid, tmp_path):
    planned = grid(
        "notebooks: [02, 04]\nextraction_jobs: 2\n"
        "grid: {model: [a/b, c/d], layers: [1, 2, 99], methods: [zscore, abtt]}"
    )
    plan = Plan(planned, tmp_path)
    assert [len(steps) for steps, _ in plan.stages()] == [1, 2 * 2, 6 + 12]
    parts = plan.stages()[1][0]
    assert [united_layers(step.work["asked"], 12) for step in parts] == [[1, 2]] * 4
    shards = [Plan(planned, tmp_path, index=index, count=5).stages() for index in range(5)]
    shared_out = [step.name for stages in shards for step in stages[2][0]]
    assert sorted(shared_out) == sorted(run.name for run in planned.runs)
    assert [stages[1][0][0] for stages in shards[:4]] == parts  # Each begins with its own.


@pytest.mark.parametrize(
    ("name", "runs"), [("paper", 4 * (3 + 6 * 13 * 3)), ("cpu", 10), ("slurm", 6)]
)
def test_the_shipped_grids_are_valid(name, runs, real_data):
    shipped = read_grid(notebooks.shipped_folder() / f"sweeps/{name}.yaml")
    assert len(shipped.runs) == runs
    assert slurm.resources(shipped.slurm)["time"] >= 60


def test_any_change_of_weights_data_or_notebook_changes_the_key(grid, tiny_model, corpus, tmp_path):

    shutil.copytree(tiny_model("bert"), "model")
    (tmp_path / "model/2_Dense").mkdir()
    (tmp_path / "model/2_Dense/config.json").write_text("{}")
    shutil.copy(corpus, "corpus.txt")
    notebook = shutil.copy(notebooks.find_notebook("04").path, tmp_path / "copy.ipynb")
    (tmp_path / "pairs.csv").write_text("cat,dog,1\ncar,dog,2\n")

    def now():
        given = "model: model, corpus: corpus.txt, benchmarks: pairs.csv"
        return key_of(grid(f"notebooks: copy.ipynb\nparameters: {{{given}}}").runs[0])

    keys = [now(), now()]
    for change in (
        lambda: tiny.save_model("bert", tmp_path / "model", seed=1),
        lambda: (tmp_path / "model/2_Dense/config.json").write_text('{"bias": false}'),
        lambda: (tmp_path / "corpus.txt").write_text("A cat."),
        lambda: (tmp_path / "pairs.csv").write_text("cat,dog,3\ncar,dog,2\n"),
        lambda: notebook.write_text(notebook.read_text().replace('"# ', '"# On ', 1)),
    ):
        change()
        keys.append(now())
    assert len(set(keys)) == len(keys) - 1
    assert keys[0] == keys[1]


@pytest.mark.parametrize(
    ("library", "counts"),
    [("torch", True), ("transformers", True), ("sklearn", True), ("pytest", True), ("mypy", False)],
)
def test_an_upgrade_of_a_library_in_use_changes_the_key(
    library, counts, grid, tmp_path, monkeypatch
):
    own_notebook(tmp_path, "size = 1", "import os, pytest as tool")
    (run,) = grid("notebooks: mine.ipynb").runs
    before, version = key_of(run), keys._version
    monkeypatch.setattr(keys, "_version", lambda name: version(name) + "+1" * (name == library))
    assert (key_of(run) != before) == counts


def test_a_dry_run_states_the_cost_and_a_run_that_cannot_fit_is_refused(
    grid, tiny_model, tmp_path, capsys
):
    own_notebook(
        tmp_path,
        "import ppce\nfrom ppce.notebook import Run, Settings",
        "size = 1\nsettings = Settings(globals())",
        f"""# inputs
run = Run("mine", settings)
states = ppce.states("{tiny_model("bert")}", ["a"] * 1000, layers=[1, 2])
run.expect(memory=lambda dim, layers: 1e15 * layers, advice="size")""",
    )
    grid("notebooks: mine.ipynb")
    assert cli.main(["sweep", "grid.yaml", "--dry-run"]) == 0
    assert "2,000,000.0 GB" in capsys.readouterr().out
    assert cli.main(["sweep", "grid.yaml"]) == 1
    assert "Lower size" in capsys.readouterr().err
    assert not (tmp_path / "outputs").exists()
    assert not (cache_root() / "tokens").exists()


@pytest.mark.parametrize("name", ["mine-size=1", "sweep"])
def test_a_folder_of_the_users_is_refused_before_any_work(name, grid, tmp_path, capsys):
    own_notebook(tmp_path, "size = 1")
    grid("notebooks: mine.ipynb\nnamed_by: size")
    (folder := tmp_path / "outputs" / name).mkdir(parents=True)
    (folder / "notes.txt").write_text("Mine.")
    assert cli.main(["sweep", "grid.yaml"]) == 1
    assert name in capsys.readouterr().err
    assert list(folder.parent.rglob("*.*")) == [folder / "notes.txt"]


@pytest.mark.parametrize(
    "text", ['This sentence: "{text}" means', "In short, {text}", 'One word for "{text}": "']
)
@pytest.mark.parametrize("notebook", ["mine.ipynb", "07"])
def test_one_template_in_the_grid_stays_as_typed(text, notebook, grid, tmp_path):
    own_notebook(tmp_path, "template = None")
    (run,) = grid(f"notebooks: {notebook}\ngrid:\n  template: '{text}'").runs
    assert run.parameters["template"] == text


def test_free_text_in_the_grid_is_never_split_or_joined_by_a_guess(grid, tmp_path):
    own_notebook(tmp_path, 'text = "a"')

    def texts(block):
        return [run.parameters["text"] for run in grid(f"notebooks: mine.ipynb\n{block}").runs]

    for doubtful in ("cat, dog", "2-3"):
        with pytest.raises(InputError, match="one text or several"):
            texts(f"grid:\n  text: {doubtful}")
        assert texts(f"parameters:\n  text: {doubtful}") == [doubtful]
    assert texts("grid:\n  text: [cat, dog]") == ["cat", "dog"]
    assert texts("grid:\n  text: He said 'no'") == ["He said 'no'"]


@pytest.mark.parametrize("given", ["treebank = 'bank'", "corpus = 'bank/*.conllu'"])
def test_a_folder_or_glob_of_a_users_notebook_is_in_its_key(given, grid, tmp_path):
    own_notebook(tmp_path, given)
    bank = tiny.save_treebank(tmp_path / "bank")
    (run,) = grid("notebooks: mine.ipynb").runs
    before = key_of(run)
    (bank / "xx-dev.conllu").write_text("changed")
    assert key_of(run) != before


def test_a_range_in_the_grid_is_a_run_for_each(grid):
    assert [run.label for run in grid("notebooks: 04\ngrid: {seed: 1-3}").runs] == [
        f"seed={seed}" for seed in (1, 2, 3)
    ]


def test_planning_goes_past_each_slow_step(grid, tmp_path):
    own_notebook(
        tmp_path,
        "import ppce\nfrom ppce.embeddings import sample_texts\nfrom ppce.models import LazyModel",
        "from ppce.notebook import Settings",
        "model = './absent'\nsettings = Settings(globals())",
        """# inputs
LazyModel(settings.model).check()
texts = sample_texts("absent.txt", count=5)
found = [ppce.states(settings.model, texts, pooling=one) for one in ("mean", "last")]
len(found[0])
ppce.states(settings.model, ["It is never reached."])""",
    )
    plan = Plan(grid("notebooks: mine.ipynb"), tmp_path)
    assert [len(steps) for steps, _ in plan.stages()] == [1, 2, 1]
