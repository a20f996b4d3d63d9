"""The data that the probing notebooks read, and what they show of it."""

import pytest

from ppce.cli.notebooks import find_notebook
from ppce.cli.parameters import settings_of
from ppce.data import span_tasks
from ppce.probes.linguistic.probe_tasks import NAMES
from tests import tiny
from tests.commands import results_of
from tests.notebook_cases import lexical
from tests.notebook_cases.probes import CASES


@pytest.mark.parametrize("preset", ["quick", "standard", "paper"])
def test_the_default_tasks_are_all_that_can_be_fetched_and_learnt(preset):
    too_rare = ("subject-number", "object-number") if preset == "quick" else ()
    learnable = [name for name in NAMES if name not in too_rare]
    fetchable = [name for name in span_tasks.NAMES if name not in ("constituents", "srl")]
    for notebook, tasks in {"11_probing": learnable, "12_edge_probing": fetchable}.items():
        assert settings_of(find_notebook(notebook), {"preset": preset}).tasks == list(tasks)


@pytest.mark.slow
def test_probing_a_file_at_one_layer_reads_no_treebank(tiny_model, tmp_path):
    given = CASES["11_probing"](tmp_path, tiny_model, None, None)
    given |= {"treebank": "nowhere", "tasks": tmp_path / "mine.txt", "layers": 1}
    results = results_of("11", tmp_path, **given | {"complexity": False})
    assert (set(results["task"]), results["partial"].any()) == ({"mine"}, False)


@pytest.mark.parametrize("notebook", ["06", "11", "12", "13", "18"])
def test_none_is_all_sentences(notebook):
    assert settings_of(find_notebook(notebook), {"sentences": None}).sentences is None


@pytest.mark.slow
@pytest.mark.parametrize("asked", [{}, {"examples": 2}])
def test_the_neurons_pages_show_a_users_words_only_if_asked(asked, tiny_model, tmp_path):
    bank = tiny.save_treebank(tmp_path / "bank")
    for file in bank.iterdir():
        file.write_text(file.read_text().replace("<b>", "confidential"))
    given = {"model": tiny_model("bert"), "treebank": bank, "layers": 1, "methods": "raw"}
    results_of("06", tmp_path, epochs=1, train_seed=0, **given | asked)
    pages = [file.read_text() for file in tmp_path.rglob("*.html")]
    assert pages
    assert any("confidential" in page for page in pages) == bool(asked)


@pytest.mark.slow
def test_glue_with_no_method_to_compare_makes_no_test(tiny_model, corpus, tmp_path):
    given = lexical.glue(tmp_path, tiny_model, None, corpus) | {"methods": "raw"}
    assert "against-raw" not in set(results_of("05", tmp_path, **given)["variant"])
