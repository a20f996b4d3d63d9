from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from ppce.cache import fingerprint
from ppce.cli.notebooks import find_notebook
from ppce.cli.parameters import assign_parameters, settings_of
from ppce.embeddings import Lexicon
from ppce.notebook import types
from ppce.support.errors import InputError
from tests.commands import own_notebook

IMPORTS = "%load_ext autoreload\nfrom ppce.notebook import Settings, by_language, by_preset, types"


def lexical(**given):
    return settings_of(find_notebook("04"), given)


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (types.Layers, "0,6", [0, 6]),
        (types.Layers, "[6, 0]", [0, 6]),
        (types.Layers, "0,4-6", [0, 4, 5, 6]),
        (types.Layers, 0, [0]),
        (types.Layers, "All", None),
        (bool, "false", False),
        (bool | None, "True", True),
        (types.Index, "04", 4),
        (types.Positive, "1e-5", 1e-5),
        (types.NonNegative, "0,5", 0.5),
        (types.NonNegative, "0,0", 0.0),
        (types.Model, "bert-base-cased", "google-bert/bert-base-cased"),
        (types.Methods, "ZScore, abtt:3", {"raw": "raw", "zscore": "zscore", "abtt:3": "abtt:3"}),
        (types.Names, "men, men", ["men"]),
        (types.Names | None, Path("a.csv"), ["a.csv"]),
        (types.Several[types.Index], 3, [3]),
        (list[int], "256,256", [256, 256]),
        (list[Literal["a", "b"]], "B", ["b"]),
        (tuple[int, int], "8,8", (8, 8)),
        (types.Preset, " Quick", "quick"),
        (str, 7, "7"),
    ],
)
def test_text_becomes_the_right_value(annotation, text, expected):
    assert types.parse("x", annotation, text) == expected


@given(st.lists(st.integers(0, 40), min_size=1))
def test_layers_are_the_same_typed_or_listed(layers):
    typed = types.parse("layers", types.Layers, ", ".join(map(str, layers)))
    assert typed == types.parse("layers", types.Layers, layers) == sorted(set(layers))


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (types.Layers, "1:10", "Unknown layer"),
        (types.Layers, 1.5, "layers must be a whole number"),
        (bool, "maybe", "x must be true or false, not 'maybe'"),
        (types.Index, "1e-5", "whole number"),
        (types.Count, 0, "greater than or equal to 1"),
        (types.Positive, "nan", "finite"),
        (types.Preset, "fast", "quick, standard, paper"),
        (types.Model, ["a", "b"], "one name or path.*grid"),
        (types.Names, [], "is empty"),
        (types.Methods, ["zscroe"], "Did you mean 'zscore'"),
        (Annotated[float, Field(lt=1)], 5, "less than 1"),
    ],
)
def test_a_bad_value_names_the_fix(annotation, value, message):
    with pytest.raises(InputError, match=message):
        types.parse("x", annotation, value)


def test_a_notebook_declares_its_own_types_and_presets(tmp_path):
    cell = """preset: types.Preset = "quick"
language: types.Language = "en"
metric = "cka"  # what is measured
rank: types.Count | None = by_preset(None, quick=2)
corpus: types.Names = by_language("wiki:{language}", en=by_preset("all", quick="some"))
layers: types.Layers = "few"
settings = Settings(globals())"""
    notebook = find_notebook(str(own_notebook(tmp_path, IMPORTS, cell)))

    def values(**given):
        (typed,) = assign_parameters([notebook], given)
        settings = settings_of(notebook, typed)
        return settings.metric, settings.rank, settings.corpus, settings.layers

    assert values() == values(layers="None") == ("cka", 2, ["some"], "few")
    assert values(rank="None") == ("cka", None, ["some"], "few")
    assert values(preset="Paper", layers="all") == ("cka", None, ["all"], None)
    assert values(language="de", metric="007", rank="8") == ("007", 8, ["wiki:de"], "few")
    assert "metric: what is measured" in settings_of(notebook, {}).__doc__


def test_a_parameter_reads_back_as_itself(tmp_path):
    cell = 'encoding = "utf-8"\nsampling = 0.5\nreading = None\ns = Settings(globals())'
    settings = settings_of(find_notebook(str(own_notebook(tmp_path, IMPORTS, cell))), {})
    assert (settings.encoding, settings.sampling, settings.reading) == ("utf-8", 0.5, None)
    settings = lexical(max_contexts=7)
    assert settings.sampling == settings.sampling["sampling"] == "dense"
    assert dict(**settings.sampling)["max_contexts"] == settings.sampling.get("max_contexts") == 7
    assert Lexicon(["cat"], "wikipedia", settings.sampling).further_words == []
    assert fingerprint(settings.sampling) != fingerprint(lexical(max_contexts=8).sampling)


def test_the_models_options_are_parameters_without_being_spelt_out(tmp_path):
    cell = 'dtype = "BFloat16"\nsettings = Settings(globals(), model_options=True)'
    notebook = find_notebook(str(own_notebook(tmp_path, IMPORTS, cell)))
    (typed,) = assign_parameters([notebook], {"bos": "true"})
    options = settings_of(notebook, typed).encoding
    assert options == {"device": "auto", "dtype": "bfloat16", "bos": True}


def test_a_misspelt_preset_is_refused(tmp_path):
    cell = 'preset: types.Preset = "quick"\nn = by_preset(1, quik=2)\ns = Settings(globals())'
    with pytest.raises(InputError, match="Did you mean 'quick'"):
        settings_of(find_notebook(str(own_notebook(tmp_path, IMPORTS, cell))), {}).as_json()


def test_a_plain_papermill_notebook_is_typed_by_its_defaults(tmp_path):
    cell = 'metric = "cka"\nrank = 3\nalpha = 0.5\ntasks = ["a"]\nlayers = None\nplot = True'
    notebook = find_notebook(str(own_notebook(tmp_path, cell)))
    given = {"metric": "007", "rank": "04", "alpha": "1e-5", "tasks": "a,b", "layers": "[1, 2]"}
    assert assign_parameters([notebook], given | {"plot": "false"}) == [
        {
            "metric": "007",
            "rank": 4,
            "alpha": 1e-5,
            "tasks": ["a", "b"],
            "layers": [1, 2],
            "plot": False,
        }
    ]


def test_the_paper_preset_has_the_published_settings():
    settings = lexical(preset="paper")
    assert (settings.min_contexts, settings.max_contexts) == (50, 200)
    assert (settings.case_sensitive, settings.missing) == (True, "mean")
    assert len(settings.benchmarks) == 11
