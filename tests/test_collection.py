"""A folder of runs as one table: what may be averaged, and what each run chose."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppce
from ppce.data import paper_values
from ppce.evaluation import Estimate, choose, read_results
from ppce.evaluation.results import KEY
from ppce.notebook import collect
from ppce.notebook.summary.setups import setups_of
from tests.runs import cells, chose, save_run

ROOT = Path(__file__).parents[1]


def test_presets_vocabularies_settings_and_weights_are_never_averaged(tmp_path):
    def facts(words="w", weights="1"):
        return {"vocabulary": {"sha256": words}, "source": {"model": "m", "weights": weights}}

    save_run(tmp_path, cells(0.2, n=9), facts=facts(), missing="skip")
    save_run(tmp_path, cells(0.4, n=9), facts=facts(), missing="skip", seed=1)
    save_run(tmp_path, cells(0.5), facts=facts(), missing="skip", seed=2, preset="standard")
    save_run(tmp_path, cells(0.6), facts=facts(words="v"), missing="skip", seed=3)
    save_run(tmp_path, cells(0.7), facts=facts(weights="2"), missing="skip", seed=4)
    save_run(tmp_path, cells(0.8), facts=facts(), missing="mean", seed=5)
    found = collect(tmp_path)
    assert found.table["setup"].nunique() == 5
    assert sorted(found.tabulate(found.scores()).to_numpy().tolist()) == [
        ["0.300 ± 0.141", "9", "2"],
        *([f"0.{tenths}00", "", "1"] for tenths in (5, 6, 7, 8)),
    ]


RANKS = [1, "1", [1], None, "a text of five words", "another text of five words"]


@given(
    st.lists(
        st.fixed_dictionaries(
            {},
            optional={
                "rank": st.sampled_from(RANKS),
                "m": st.sampled_from("12"),
                "n": st.sampled_from("12"),
            },
        ),
        min_size=1,
        max_size=6,
    )
)
def test_a_setups_runs_agree_in_all_that_both_have_and_equal_runs_share_one(runs):
    records = {
        str(number): {
            **dict.fromkeys(["notebook", "chapter", "finished"], "mine"),
            "axes": [],
            "parameters": {name: run[name] for name in run.keys() & {"rank"}},
            "sources": {model: {"weights": run[model]} for model in run.keys() - {"rank"}},
        }
        for number, run in enumerate(runs)
    }
    setups = setups_of(records)["setup"].sort_index()
    assert not setups.str.contains("text").any()
    for (a, of_a), (b, of_b) in combinations(zip(runs, setups, strict=True), 2):
        agree = all(a[name] == b[name] for name in a.keys() & b.keys())
        assert (a == b) <= (of_a == of_b) <= agree


def test_runs_of_an_edited_notebook_are_kept_apart_and_numbered_by_age(tmp_path):
    save_run(tmp_path, cells(0.9), facts={"notebook_sha256": "after", "finished": "2021"})
    save_run(tmp_path, cells(0.2), facts={"notebook_sha256": "before", "finished": "2020"})
    assert collect(tmp_path).table[["label", "value"]].to_numpy().tolist() == [
        ["m, version 1 of the notebook", 0.2],
        ["m, version 2 of the notebook", 0.9],
    ]


def test_a_run_made_in_jupyterlab_is_told_from_its_namesake(tmp_path):
    save_run(tmp_path, cells(0.2))
    save_run(tmp_path / "interactive", cells(0.4))
    assert collect(tmp_path).table[["setup", "run", "value"]].to_numpy().tolist() == [
        ["04_lexical, quick", "run-00", 0.2],
        ["04_lexical, quick, in JupyterLab", "interactive/run-00", 0.4],
    ]


def test_the_values_of_a_sweep_are_labelled_and_in_order(tmp_path):
    save_run(tmp_path, cells(0.16), notebook="mine", model="a/m", rank=16, fixed=1)
    save_run(tmp_path, cells(0.8), notebook="mine", model="a/n", rank=8, fixed=1)
    save_run(tmp_path, cells(0.5), model="other")
    table = collect(tmp_path).select(notebook="mine").rows
    assert table[["label", "value"]].to_numpy().tolist() == [
        ["n, rank=8", 0.8],
        ["m, rank=16", 0.16],
    ]


def test_two_models_folders_of_one_name_stay_two_models(tmp_path):
    for folder in ("/home/a-user/first/best", "/home/a-user/second/best"):
        save_run(tmp_path, cells(0.5), model=folder)
    found = collect(tmp_path)
    assert found.table["label"].nunique() == 2
    assert "/home" not in found.table.to_csv() + found.runs.to_csv()
    assert found.minus("/home/a-user/first/best").table["value"].tolist() == [0]
    with pytest.raises(ppce.InputError, match="base"):
        found.minus("another")


def test_a_repeated_row_counts_once(tmp_path):
    save_run(tmp_path, cells(0.3, layers=(0, 1)), facts={"finished": "2021"})
    save_run(tmp_path, cells(0.1, tasks="ab"), facts={"finished": "2020"})
    values = collect(tmp_path).table.set_index(["task", "layer"])["value"]
    assert values.to_dict() == {("a", 0): 0.3, ("a", 1): 0.3, ("b", 0): 0.1}


def test_holms_correction_spans_the_runs_of_a_setup(tmp_path):
    for layer, p in enumerate([0.01, 0.02, 0.04]):
        rows = [
            cells(p, layers=[layer], variant="against-raw", metric=m)[0] for m in ("p", "p_holm")
        ]
        rows += cells(0.001, layers=[layer], variant="against-majority", metric="p")
        save_run(tmp_path, rows, notebook="05_glue")
    adjusted = collect(tmp_path).table.query("metric == 'p_holm'")
    assert adjusted["value"].tolist() == pytest.approx([0.03, 0.04, 0.04])


def test_a_corrected_p_with_no_plain_one_is_reported_as_it_is(tmp_path):
    rows = cells(0.3, variant="alpha-1-over-alpha-0", metric="p_holm")
    save_run(tmp_path, rows, notebook="18_probe_objective")
    assert collect(tmp_path).table[["metric", "value"]].to_numpy().tolist() == [["p_holm", 0.3]]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("results.csv", "model,task", "damaged, edited or gone"),
        ("run.json", "{", "damaged"),
        ("run.json", '{"format_version": 2}', "newer ppce"),
    ],
)
def test_a_damaged_or_newer_run_is_named(file, text, cause, tmp_path):
    (save_run(tmp_path, cells(0.1)) / file).write_text(text)
    with pytest.raises(ppce.InputError, match=f"{file}.*{cause}"):
        collect(tmp_path)


@pytest.mark.parametrize("folder", ["tests/formats", "outputs/reproduction"])
def test_every_row_that_a_release_stored_is_in_the_table(folder):
    found, files = collect(ROOT / folder), sorted((ROOT / folder).glob("*/results.csv"))
    assert sorted(found.runs.index) == [file.parent.name for file in files]
    stored = pd.concat(read_results(file).assign(run=file.parent.name) for file in files)
    both = stored.merge(found.table, on=["run", *KEY], how="left")
    np.testing.assert_allclose(both["value_y"], both["value_x"])


def test_scores_alone_make_no_choice(tmp_path):
    save_run(tmp_path, cells(0.9, layers=[0]) + cells(0.1, layers=[1]))
    assert collect(tmp_path).choices().empty


def test_the_choice_of_ppce_probe_is_shown_in_the_metric_that_made_it(tmp_path):
    rng, labels = np.random.default_rng(0), (np.arange(400) % 4 == 0).astype(int)
    noise = rng.normal(size=(2, 400, 5))
    states = ppce.States.of({0: noise[0] + labels[:, None], 1: noise[1]})
    results = ppce.probe(states, labels, methods=["raw"], metric="macro_f1")
    save_run(tmp_path, results)
    (line,) = collect(tmp_path).choices().to_dict("records")
    value = results.query("split == 'test'").set_index(["variant", "metric"])["value"]
    assert (line["chosen"], line["chosen on"]) == ("layer 0, raw", "dev")
    assert line["score"].startswith(f"{value['', 'macro_f1']:.3f} [")
    assert line["gain"].startswith(f"{value['over-raw-last-layer', 'gain']:+.3f} [")


def test_ties_are_named_and_so_is_a_choice_without_a_dev_split(tmp_path):
    rng = np.random.default_rng(0)
    means = {
        (0, "raw"): 0,
        (1, "zscore"): 1.01,
        (2, "zscore"): 1,
        (3, "zscore"): 1,
        (5, "zscore"): 1,
    }
    noise = {setting: rng.normal(size=200) for setting in means}
    scores = {one: Estimate.of_ratio(x - x.mean() + means[one]) for one, x in noise.items()}
    save_run(tmp_path, choose(scores, usual=(0, "raw")).rows("f1", usual="raw-last-layer"))
    (line,) = collect(tmp_path).choices().to_dict("records")
    assert (line["chosen"], line["tied with it"]) == ("layer 1, z-score", "z-score at 2–3 and 5")
    assert line["chosen on"] == "the same items"


def test_a_choice_may_be_set_against_a_deepest_layer_that_is_not_the_last(tmp_path):
    rows = chose(layer=2, score=0.8, usual=0.7, last=3)
    save_run(
        tmp_path, [row | {"variant": row["variant"].replace("last", "deepest")} for row in rows]
    )
    (line,) = collect(tmp_path).choices().to_dict("records")
    assert (line["usual"], line["its score"], line["gain"]) == ("layer 3, raw", "0.700", "+0.100")


def test_a_choice_is_shown_whatever_its_usual_setting_is_called(tmp_path):
    noise = np.random.default_rng(0).normal(size=200)
    scores = {(n, "zscore"): Estimate.of_ratio(noise - noise.mean() + n) for n in (1, 3)}
    save_run(tmp_path, choose(scores, usual=(1, "zscore")).rows("f1", usual="mine"))
    (line,) = collect(tmp_path).choices().to_dict("records")
    assert (line["chosen"], line["usual"]) == ("layer 3, z-score", "layer 1, z-score")
    assert (line["its score"], line["gain"][:6]) == ("1.000", "+2.000")


def test_runs_that_chose_among_other_layers_are_not_taken_for_seeds(tmp_path):
    for layers in ([0, 3], [4, 6]):
        save_run(
            tmp_path, chose(layer=layers[0], score=0.8, usual=0.7, last=layers[1]), layers=layers
        )
    assert collect(tmp_path).choices()[["model", "chosen", "seeds"]].to_numpy().tolist() == [
        ["m, layers=0,3", "layer 0, raw", 1],
        ["m, layers=4,6", "layer 4, raw", 1],
    ]


def test_a_finding_is_listed_once_with_what_sets_its_run_apart(tmp_path):
    for model, seed, text in [
        ("a/one", 0, "one wins"),
        ("a/one", 1, "one wins"),
        ("a/two", 1, "It loses"),
    ]:
        save_run(
            tmp_path, [], model=model, seed=seed, facts={"findings": [{"topic": "T", "text": text}]}
        )
    assert collect(tmp_path).findings()["text"].to_dict() == {
        "seed=0": "one wins",
        "two, seed=1": "It loses",
    }


def test_a_findings_label_has_the_task_in_words_and_no_axis_that_the_task_explains(tmp_path):
    for task, layers, text in [("stsb", [0], "Up"), ("sst2", [6], "Down"), ("rte", [6], "RTE")]:
        findings = [{"topic": "T", "text": text}]
        save_run(tmp_path, [], tasks=[task], layers=layers, facts={"findings": findings})
    assert collect(tmp_path).findings()["text"].to_dict() == {
        "STS-B": "Up",
        "SST-2": "Down",
        "": "RTE",
    }


def test_a_template_is_quoted_in_a_label(tmp_path):
    for template in ("Is {text} true?", None):
        save_run(tmp_path, cells(0.5, ["men"]), template=template)
    assert set(collect(tmp_path).runs["setting"]) == {"template “Is {text} true?”", "no template"}


def test_a_models_folder_has_no_values_in_the_paper(tmp_path):
    save_run(tmp_path, cells(0.5, ["men"]), model="/home/a-user/bert-base-cased")
    assert paper_values(collect(tmp_path).table).empty


def test_a_score_with_no_layer_keeps_its_row_beside_those_of_layers(tmp_path):
    save_run(tmp_path, cells(0.2, layers=[None]) + cells(0.5, layers=[10, 2]))
    found = collect(tmp_path)
    assert list(found.tabulate(found.table)["raw"]["m"].items()) == [
        ("2", "0.500"),
        ("10", "0.500"),
        ("any", "0.200"),
    ]
