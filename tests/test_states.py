"""ppce.states, against plain transformers."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoTokenizer

import ppce
from ppce.support.errors import InputError
from tests import tiny

TEXTS = ["The old book.", " A cat\nand a dog.\n", "Bread and butter"]
WORDS = [["The", "river", "bank"], ["money"]]


def plain_states(folder, text, layer):
    """All pieces' states, and which of them are the text's own."""
    inputs = AutoTokenizer.from_pretrained(folder)(
        text, return_tensors="pt", return_special_tokens_mask=True
    )
    is_text = inputs.pop("special_tokens_mask")[0] == 0
    with torch.no_grad():
        output = AutoModel.from_pretrained(folder)(**inputs, output_hidden_states=True)
    return output.hidden_states[layer][0].numpy(), is_text.numpy()


def test_a_text_is_read_as_given_and_layers_go_by_number(tiny_model):
    folder = tiny_model("roberta")
    pieces, is_text = plain_states(folder, TEXTS[1], layer=2)
    own = pieces[is_text]
    expected = {"mean": own.mean(0), "first": own[0], "last": own[-1], "max": own.max(0)}
    for pooling, vector in (expected | {"cls": pieces[0]}).items():
        states = ppce.states(folder, pd.Series(TEXTS, [7, 5, 3]), layers=[0, 2], pooling=pooling)
        np.testing.assert_allclose(states.vectors(layer=2)[1], vector, atol=1e-4)
    assert (states.layers, states.depth, states.dim) == ([0, 2], tiny.DEPTH, tiny.DIM)
    assert (states.source["pooling"], states.source["prefix"]) == ("cls", "")


def test_an_encoder_lends_its_pooling_and_is_left_as_it_was(tiny_model):
    encoder = ppce.Encoder(tiny_model("bert"), pooling="last", layers=[1, 3])
    np.testing.assert_allclose(
        ppce.states(encoder, TEXTS).vectors(layer=3),
        encoder.embed(TEXTS, pooling="last")[:, 1],
        atol=1e-5,
    )
    first = ppce.states(encoder, WORDS, layers=2, pooling="first")
    pieces, _ = plain_states(tiny_model("bert"), "money", layer=2)
    np.testing.assert_allclose(first.vectors()[3], pieces[1], atol=1e-4)
    assert first.sentence.tolist() == [0, 0, 0, 1]
    assert (encoder.pooling, encoder.layers) == ("last", [1, 3])


def test_a_second_call_loads_no_model(tiny_model, monkeypatch):
    first = ppce.states(tiny_model("bert"), TEXTS)
    untrained = ppce.states(tiny_model("bert"), TEXTS, untrained=True, layers="last")
    assert untrained.name == f"{first.name} (untrained)"
    monkeypatch.setattr("transformers.AutoConfig.from_pretrained", None)
    again = ppce.states(tiny_model("bert"), TEXTS, layers="last")
    np.testing.assert_array_equal(again.vectors(), first.vectors(layer=tiny.DEPTH))
    assert repr(again) == f"<States: 3 texts, 1 layers of 16, {tiny_model('bert')}>"


def test_a_record_brings_its_words_and_splits(encoder, tmp_path):
    bank = ppce.read_treebank(tiny.save_treebank(tmp_path / "bank", count=5))
    states = ppce.states(encoder, bank, layers=1)
    assert (states.unit, len(states)) == ("word", len(bank.tags()))
    assert states.split.tolist() == bank.split_of_sentences.tolist()
    chinese = [["我", "去", "银行"]]
    np.testing.assert_allclose(
        ppce.states(encoder, chinese, language="zh").vectors(layer=1),
        encoder.encode(chinese, spaced=False)[0][1],
        atol=1e-5,
    )


def test_a_method_is_fitted_on_the_rows_given():
    X = np.random.default_rng(0).normal(3, 2, (20, 4))
    states = ppce.States.of({8: X, 2: -X}, name="<mine>")
    expected = StandardScaler().fit(X[:10]).transform(X)
    for rows in (range(10), np.arange(20) < 10):
        for method in ("zscore", StandardScaler(copy=False)):
            found = states.vectors(layer=8, method=method, fit_on=rows)
            np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(states.vectors(layer=8), X.astype(np.float32))
    assert states.layers == [2, 8]
    assert "&lt;mine&gt;" in states._repr_html_()


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("The old book.", {}, "texts must be a list"),
        ([], {}, "texts is empty"),
        (pd.DataFrame({"text": TEXTS}), {}, "one column"),
        (["a", np.nan], {}, "Item 1 of texts is nan"),
        (["a", ["b"]], {}, "Item 1 of texts"),
        ([["a"], []], {}, "Item 1 of texts"),
        (TEXTS, {"layers": [9]}, "Unknown layer 9"),
        (TEXTS, {"pooling": "avg"}, "Unknown pooling"),
        (WORDS, {"pooling": "cls"}, "Unknown pooling for words"),
        (TEXTS, {"untrained": True}, "Give untrained to ppce.Encoder"),
    ],
)
def test_a_mistake_is_one_line(encoder, texts, options, message):
    with pytest.raises(InputError, match=message) as caught:
        ppce.states(encoder, texts, **options)
    assert "\n" not in str(caught.value)


def test_mistakes_with_arrays():
    X = np.zeros((4, 2, 3))
    states = ppce.States.of(X)
    for mistake, message in [
        (lambda: states.vectors(), "Say which layer"),
        (lambda: states.vectors(layer=-1), "Unknown layer -1"),
        (lambda: states.vectors(layer=1, method="zscroe"), "Did you mean 'zscore'"),
        (lambda: states.vectors(layer=1, fit_on=[4]), "fit_on must be"),
        (lambda: ppce.States.of(X, TEXTS), "4 rows for 3 texts"),
        (lambda: ppce.States.of({0: X[:, 0], 1: X[1:, 0]}), "one shape"),
        (lambda: ppce.States.of(X + np.nan), "NaN"),
        (lambda: ppce.states(torch.nn.Linear(1, 1), TEXTS), "not a Linear"),
    ]:
        with pytest.raises(InputError, match=message):
            mistake()
