import pytest

from ppce.cli.notebooks import find_notebook
from ppce.embeddings.lexicon import Lexicon
from ppce.notebook.settings import resolve


def lexical(**given):
    return resolve("04_lexical", find_notebook("04").defaults | given)


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("layers", "0,6", [0, 6]),
        ("layers", "[6, 0]", [0, 6]),
        ("layers", "0,4-6", [0, 4, 5, 6]),
        ("layers", 0, [0]),
        ("layers", "all", None),
        ("bos", "false", False),
        ("case_sensitive", "True", True),
        ("seed", "04", 4),
        ("model", "bert-base-cased", "google-bert/bert-base-cased"),
        ("methods", "ZScore, abtt:3", {"raw": "raw", "zscore": "zscore", "abtt:3": "abtt:3"}),
        ("benchmarks", "men", ["men"]),
    ],
)
def test_text_becomes_the_right_value(name, given, expected):
    assert getattr(lexical(**{name: given}), name) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"layers": "1:10"}, "Unknown layer"),
        ({"layers": 1.5}, "Unknown layer"),
        ({"bos": "maybe"}, "true or false"),
        ({"seed": "1e-5"}, "whole number"),
        ({"preset": "fast"}, "quick, standard, paper"),
        ({"min_contexts": 50}, "Set both"),
        ({"methods": "ulen+zscore"}, "fit_on"),
        ({"language": "de"}, "own files"),
    ],
)
def test_bad_values_name_the_fix(given, message):
    with pytest.raises(ValueError, match=message):
        lexical(**given)


def test_the_paper_preset_has_the_published_settings():
    settings = lexical(preset="paper")
    assert (settings.min_contexts, settings.max_contexts) == (50, 200)
    assert (settings.case_sensitive, settings.missing, len(settings.benchmarks)) == (
        True,
        "mean",
        11,
    )


def test_the_vocabulary_is_the_presets_for_english_and_the_users_otherwise(tmp_path):
    (tmp_path / "own.csv").write_text("Hund;Katze;7,5\ncat;Maus;3\n")
    own = [str(tmp_path / "own.csv")]
    english = Lexicon.of(lexical(benchmarks=own))
    assert english.vocabulary == Lexicon.of(lexical()).vocabulary
    assert english.further_words == ["hund", "katze", "maus"]
    german = lexical(benchmarks=own, language="de", case_sensitive=True)
    assert Lexicon.of(german).vocabulary == ["Hund", "Katze", "Maus", "cat"]
    assert german.corpus == ["wikipedia:de"]
