import numpy as np
import pytest
import torch

from ppce.analyses.saliency import deletion_test, explain
from ppce.models import LazyModel

WORDS = ["the", "riverbank", "was", "old", "[MASK]", "in", "town"]


def probabilities(model, words):
    return model.outputs([model.cloze_of_words(words)[0]])[0][0].softmax(0)


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert", "gpt2"])
def test_integrated_gradients_sum_to_the_change_from_blank_embeddings(tiny_lm, family):
    model = LazyModel(tiny_lm(family))
    answer, piece = next(iter(model.piece_of(["and", "of", "to", "a"]).items()))
    found = explain(model, WORDS, answer=answer)
    blanks, spans = model.cloze_of_words(WORDS)
    assert len(spans) == (4 if model.causal else 6)
    score = probabilities(model, WORDS)[piece].log()
    special = torch.tensor(model.tokenizer.all_special_ids)
    model.model.get_input_embeddings().register_forward_hook(
        lambda _, ids, vectors: vectors * torch.isin(ids[0], special)[..., None]
    )
    change = float(score - model.outputs([blanks])[0][0].log_softmax(0)[piece])
    assert found.change == pytest.approx(change, abs=1e-4)
    assert sum(found.maps["integrated"]) == pytest.approx(change, abs=0.02 * max(1, abs(change)))


def test_the_gradient_map_equals_autograd_and_the_noise_is_seeded(tiny_lm):
    model = LazyModel(tiny_lm("bert"))
    found = explain(model, WORDS)
    assert found == explain(model, WORDS) != explain(model, WORDS, seed=1)
    blanks, spans = model.cloze_of_words(WORDS)
    ids = model.network.inputs([blanks.ids])["input_ids"]
    inputs = model.model.get_input_embeddings()(ids).requires_grad_()
    model.model(inputs_embeds=inputs).logits[0, 1 + blanks.places[0]].log_softmax(
        0
    ).max().backward()
    sizes = (inputs.grad * inputs).sum(-1).abs()[0, 1:].detach().numpy()
    expected = np.array([sizes[start:end].sum() for start, end in spans])
    assert found.maps["gradient"] == pytest.approx(expected / expected.sum(), abs=1e-5)


def test_deletion_takes_the_highest_words_first(tiny_lm):
    model = LazyModel(tiny_lm("bert"))
    curves = deletion_test(model, WORDS, {"map": [0, 2, 0, 0, 0, 3]}, most=2)
    piece = probabilities(model, WORDS).argmax()
    shortened = [WORDS, WORDS[:-1], [WORDS[0], *WORDS[2:-1]]]
    expected = [float(probabilities(model, words)[piece]) for words in shortened]
    assert curves["map"] == pytest.approx(expected, abs=1e-6)
    assert curves["random"][0] == pytest.approx(expected[0], abs=1e-6)


@pytest.mark.parametrize("family", ["roberta", "gpt2"])
def test_a_blank_with_no_space_beside_it_is_read_as_typed(tiny_lm, family):
    model = LazyModel(tiny_lm(family))
    words = ["the", "$", "[MASK]", ".", "old"]
    found = explain(model, words, answer="a", joined=(True, True))
    text = " the $" if model.causal else f" the ${model.tokenizer.mask_token}. old"
    ids = model.tokenizer(text, return_tensors="pt")["input_ids"]
    place = -1 if model.causal else ids[0].tolist().index(model.tokenizer.mask_token_id)
    expected = model.model(ids).logits[0, place].softmax(0)[model.tokenizer.vocab["a"]]
    assert found.probability == pytest.approx(float(expected), rel=1e-4)
    assert found == explain(model, "the $___. old", answer="a")
    assert found.words == (words[:3] if model.causal else words)


def test_what_cannot_be_explained_is_refused(tiny_lm):
    model = LazyModel(tiny_lm("gpt2"))
    with pytest.raises(ValueError, match="not one piece"):
        explain(model, WORDS, answer="xyzzy")
    with pytest.raises(ValueError, match="nothing before the blank"):
        explain(model, ["[MASK]", "was"])
