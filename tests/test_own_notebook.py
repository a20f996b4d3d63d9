"""A notebook that the package has never heard of, with parameters, presets and data of its own."""

import pytest

from ppce.cli import main as cli
from ppce.cli.sweeps.grid import read_grid
from ppce.cli.sweeps.run_keys import key_of
from ppce.cli.sweeps.work_left import Plan
from ppce.evaluation.results import read_results
from ppce.support.files import cache_root
from tests import tiny
from tests.commands import command, own_notebook

CELLS = [
    "import pathlib\nimport ppce\nfrom ppce.notebook import Run, Settings, by_preset, types",
    """model: types.Model = "none"
preset: types.Preset = "quick"
count: types.Count = by_preset(50, quick=20)
metric = "length"
layers: types.Layers = "all"
settings = Settings(globals())""",
    """# inputs
run = Run("mine", settings)
with open("readings", "a") as log:
    log.write("x")
texts = pathlib.Path("texts.txt").read_text().splitlines()[: settings.count]""",
    "# inputs\nstates = ppce.states(settings.model, texts, layers=settings.layers)",
    """rows = [{"layer": n, "value": (states.vectors(layer=n) ** 2).mean()} for n in states.layers]
run.finding("Size", f"{len(states)} texts <b>were</b> read.")
run.finish(rows, model=settings.model, metric=settings.metric, method="raw", n=len(states))""",
]


@pytest.fixture
def grid(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own_notebook(tmp_path, *CELLS)
    (tmp_path / "texts.txt").write_text("\n".join(tiny.sentences(60)))
    (tmp_path / "grid.yaml").write_text(
        f"notebooks: mine.ipynb\nparameters: {{model: {tiny_model('bert')}}}\ngrid:\n"
        "  layers: [1, 3]\n"
    )
    return tmp_path / "grid.yaml"


def test_planning_reads_the_data_once_and_loads_no_model(grid, tmp_path, capsys):
    grid.write_text(grid.read_text() + "  preset: [quick, paper]\n  metric: [cka, other]\n")
    assert cli.main(["sweep", "grid.yaml", "--dry-run"]) == 0
    assert "8 runs: 0 done, 8 to do, after 2 extractions." in capsys.readouterr().out
    assert (tmp_path / "readings").read_text() == "xx"
    assert not list(cache_root().glob("encoders/*")) + list(cache_root().glob("tokens/*"))
    extractions, _ = Plan(read_grid(grid), tmp_path).stages()[1]
    assert [step.work["asked"] for step in extractions] == [[[1], [3]]] * 2


def test_its_data_is_in_its_key_and_missing_data_is_named(grid, tmp_path, capsys):
    keys = [key_of(read_grid(grid).runs[0]) for _ in range(2)]
    (tmp_path / "texts.txt").write_text("A cat.")
    assert keys[0] == keys[1] != key_of(read_grid(grid).runs[0])
    assert cli.main(["sweep", "grid.yaml", "--fetch"]) == 0
    assert "fetched  " in capsys.readouterr().out
    (tmp_path / "texts.txt").unlink()
    assert cli.main(["sweep", "grid.yaml", "--fetch"]) == 1
    assert "texts.txt" in capsys.readouterr().err


def test_its_runs_share_one_extraction_and_appear_in_the_report(grid, tmp_path):
    done = command("sweep", grid, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(list(cache_root().glob("tokens/*.safetensors"))) == 1
    table = read_results(tmp_path / "outputs/report.csv")
    assert table[["layer", "n"]].to_numpy().tolist() == [[1, 20], [3, 20]]
    assert "20 texts &lt;b&gt;were" in (tmp_path / "outputs/report.html").read_text()
    again = command("sweep", grid, "--dry-run", cwd=tmp_path)
    assert again.stdout == "2 runs: 2 done, 0 to do, after 0 extractions.\n"
