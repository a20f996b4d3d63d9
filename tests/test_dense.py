"""Dense sampling, against the slow obvious greedy cover."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppce
from ppce.embeddings import Lexicon
from ppce.embeddings.words import corpus_reading
from ppce.embeddings.words.reservoirs import key_of
from tests import tiny

LETTERS = ["aa", "bb", "cc", "dd", "ee"]
# No filler is a word, and they make some lines long enough to count as sentences.
LINES = st.lists(
    st.lists(st.sampled_from([*LETTERS, "x" * 18, "y" * 30]), min_size=1, max_size=6).map(" ".join),
    min_size=1,
    max_size=18,
    unique=True,
).filter(lambda lines: set(" ".join(lines).split()) & set(LETTERS))


def slow_cover(lines, contexts):
    missing = {w: min(contexts, sum(w in line.split() for line in lines)) for w in LETTERS}
    rare = {w for w in LETTERS if sum(w in line.split() for line in lines) <= contexts}
    chosen = []

    def take(line):
        chosen.append(line)
        for word in set(line.split()) & set(LETTERS):
            missing[word] = max(0, missing[word] - 1)

    def gain(line):
        return sum(bool(missing.get(word)) for word in set(line.split()))

    for line in lines:
        if rare & set(line.split()):
            take(line)
    while any(missing.values()):
        useful = [line for line in lines if line not in chosen and gain(line)]
        take(min(useful, key=lambda s: (len(s) < 40, -gain(s) / len(s), key_of(0, s))))
    return chosen


@given(LINES, st.integers(1, 3), st.sampled_from([0, 2, 100]))
def test_it_takes_the_greedy_covers_sentences(tmp_path_factory, lines, contexts, extra):
    file = tmp_path_factory.getbasetemp() / "dense.txt"
    file.write_text("\n".join(lines))
    options = {"max_contexts": contexts, "sampling": "dense", "extra_contexts": extra}
    found, expected = ppce.sample_contexts(file, LETTERS, **options), slow_cover(lines, contexts)
    assert sorted(" ".join(one.tokens) for one in found.sentences) == sorted(expected)
    assert found.counts == {
        word: min(contexts + extra, sum(word in line.split() for line in expected))
        for word in LETTERS
    }
    for word, tokens, position, _ in found.to_frame().itertuples(index=False):
        assert tokens[position] == word


@pytest.mark.parametrize("fewest", [1, 30])
def test_each_word_gets_as_many_contexts_from_less_text(fewest, corpus):
    words = [*tiny.WORDS, "ice cream", "zebra"]
    options = {"min_contexts": fewest, "max_contexts": fewest + 2}
    uniform, dense = (
        ppce.sample_contexts(corpus, words, sampling=name, **options)
        for name in ("uniform", "dense")
    )
    assert (dense.counts, dense.reasons) == (uniform.counts, uniform.reasons)
    assert len(dense.sentences) < len(uniform.sentences)


def test_file_order_and_an_interruption_change_nothing(tmp_path, monkeypatch):
    lines = tiny.sentences(600)  # More than a word may keep as candidates.
    files = [tmp_path / "a.txt", tmp_path / "b.txt"]
    files[0].write_text("\n".join(lines[:350]))
    files[1].write_text("\n".join(lines[250:]))
    options = {"words": tiny.WORDS, "max_contexts": 2, "sampling": "dense"}
    expected = ppce.sample_contexts(files, **options).checksum
    assert ppce.sample_contexts(files[::-1], **options).checksum == expected
    assert ppce.sample_contexts(files, **options, seed=1).checksum != expected

    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    read = corpus_reading.read_sentences

    def stops(file, language):
        if file.name == "b.txt":
            raise KeyboardInterrupt
        return read(file, language)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(corpus_reading, "read_sentences", stops)
        ppce.sample_contexts(files, **options, _checkpoint=tmp_path / "part")
    assert (tmp_path / "part").exists()
    assert (
        ppce.sample_contexts(files, **options, _checkpoint=tmp_path / "part").checksum == expected
    )


def test_a_further_words_vector_does_not_depend_on_the_other_further_words(encoder, corpus):
    lexicon = Lexicon(tiny.WORDS[:20], corpus, {"max_contexts": 2, "sampling": "dense"})
    few, many = (lexicon.extract(encoder, further_words=tiny.WORDS[20:n]) for n in (21, 50))
    assert few.vectors(layer=3)[20] == pytest.approx(many.vectors(layer=3)[20], abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sampling": "Dense"}, "Did you mean 'dense'"), ({"extra_contexts": 5}, "needs sampling")],
)
def test_bad_options(options, message, corpus):
    with pytest.raises(ppce.InputError, match=message):
        ppce.sample_contexts(corpus, ["cat"], **options)
