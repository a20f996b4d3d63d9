"""BERT's WordSim-353 scores on a little of Wikipedia, from the corpus to the results table."""

import lzma
import re
from collections import defaultdict
from itertools import islice

import numpy as np
import pytest
import torch
import transformers
from scipy import stats
from scipy.spatial.distance import cosine

import ppce

pytestmark = pytest.mark.real_model

MODEL = "google-bert/bert-base-cased"
# Spearman by layer and method, as the slow test below computes it without ppce.
PINNED = {
    (1, "raw"): 0.62768,
    (1, "zscore"): 0.61462,
    (12, "raw"): 0.41990,
    (12, "zscore"): 0.53971,
}
PAIRS_COVERED = 110
# Room for rounding to swap two pairs of neighbouring rank, and no more.
TOLERANCE = 3e-4


@pytest.fixture
def pairs(real_data):
    lines = (real_data / "lexical/wordsim353/combined.tab").read_text().lower().splitlines()
    return [(a, b, float(score)) for a, b, score in map(str.split, lines[1:])]


@pytest.fixture
def words(pairs):
    return sorted({word for pair in pairs for word in pair[:2]})


@pytest.fixture
def sentences(real_data, words):
    """Short and plain, with no benchmark word twice: every occurrence is then a context."""

    def brings_a_new_word(line):
        found = [word for word in line[:-1].lower().split() if word in wanted]
        if len(found) > len(set(found)) or seen.issuperset(found):
            return False
        seen.update(found)
        return True

    wanted, seen = set(words), set()
    with lzma.open(real_data / "corpus/wikipedia-00.txt.xz", "rt", encoding="utf-8") as file:
        lines = map(str.strip, file)
        plain = (line for line in lines if re.fullmatch(r"([A-Za-z]+ ){4,8}[a-z]+\.", line))
        return list(islice(filter(brings_a_new_word, plain), 200))


def test_berts_scores_are_the_pinned_ones(sentences, words, tmp_path):
    (tmp_path / "corpus.txt").write_text("\n".join(sentences))
    contexts = ppce.sample_contexts(tmp_path / "corpus.txt", words)
    embeddings = ppce.extract(ppce.Encoder(MODEL, layers=[1, 12], device="cpu"), contexts)
    table = ppce.evaluate_lexical(embeddings, benchmarks=["ws353"], methods=["raw", "zscore"])
    scores = table.set_index(["layer", "method"])["value"].to_dict()
    assert scores == pytest.approx(PINNED, abs=TOLERANCE)
    assert set(table["n"]) == {PAIRS_COVERED}


@pytest.mark.slow
def test_plain_transformers_and_scipy_give_the_pinned_scores(sentences, words, pairs):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModel.from_pretrained(MODEL)
    batch = tokenizer(sentences, padding=True, return_tensors="pt")
    with torch.no_grad():
        hidden = model(**batch, output_hidden_states=True).hidden_states
    places = defaultdict(list)
    for row, sentence in enumerate(sentences):
        for number, word in enumerate(sentence[:-1].lower().split()):
            if word in words:
                places[word].append((row, slice(*batch.word_to_tokens(row, number))))
    covered = [pair for pair in pairs if pair[0] in places and pair[1] in places]

    scores = {}
    for layer, method in PINNED:
        states = hidden[layer].double().numpy()
        found = {w: [states[place].mean(axis=0) for place in own] for w, own in places.items()}
        every = np.concatenate(list(found.values()))
        mean, spread = (every.mean(axis=0), every.std(axis=0)) if method == "zscore" else (0, 1)
        vectors = {word: (np.mean(own, axis=0) - mean) / spread for word, own in found.items()}
        cosines = [1 - cosine(vectors[a], vectors[b]) for a, b, _ in covered]
        scores[layer, method] = stats.spearmanr(cosines, [pair[2] for pair in covered]).statistic
    assert scores == pytest.approx(PINNED, abs=TOLERANCE)
    assert len(covered) == PAIRS_COVERED
