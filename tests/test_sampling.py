import random
import unicodedata
from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sacremoses import MosesTokenizer
from scipy.stats import chisquare

import ppce
from ppce.data.formats.text import clean
from ppce.embeddings.words import corpus_reading as reading
from ppce.embeddings.words import sampling
from ppce.embeddings.words.reservoirs import key_of
from ppce.embeddings.words.segmentation import make_segmenter
from ppce.support import parallel
from tests import tiny

MOSES = MosesTokenizer("en")


def write(folder, lines, name="corpus.txt"):
    (folder / name).write_text("\n".join(lines), encoding="utf-8")
    return folder / name


def chosen(contexts):
    return {(w, tuple(t), p) for w, t, p, _ in contexts.to_frame().itertuples(index=False)}


FRAGMENTS = [
    *[
        "cat",
        "Cat",
        "dog",
        "city's",
        "U.S.",
        "etc.",
        "5",
        "3.5",
        "é",
        "Straße",
        "ΟΔΟΣ",
        "İ",
        "银",
        "_",
    ],
    *[" ", " ", " ", ",", ".", "...", "-", "'", "’", "`", "(", "&", "\u00ad", "\u0301", "\x01"],
    *[")", '"', ":", "/", "?", "Mr", "No", "–"],
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=10).map("".join), st.booleans())
@example("5, 5,5 cat, dog,cat", False)
@example("(cat) 5,) dog.) Mr.", False)
def test_the_filter_finds_what_moses_would(tmp_path_factory, text, case_sensitive):
    def fold(token):
        return (token if case_sensitive else token.lower()).replace("’", "'")

    tokens = make_segmenter("moses", "en").tokens(clean(f"A {text}"))
    if "\u0301" not in text:
        assert tokens == MOSES.tokenize(clean(f"A {text}"), escape=False)
    words = [token for token in tokens if clean(token) == token] + ["cat", "dog", "5", "Mr", "No"]
    corpus = write(tmp_path_factory.getbasetemp(), [f"A {text}"], "property.txt")
    contexts = ppce.sample_contexts(corpus, words, case_sensitive=case_sensitive)
    assert set(map(fold, contexts.words)) == set(map(fold, words)) & set(map(fold, tokens))
    for word, found, position, length in contexts.to_frame().itertuples(index=False):
        assert found == tokens
        assert fold("".join(found[position : position + length])) == fold(word)


@settings(max_examples=300)
@given(st.text() | st.text(" a\n\t\x01\x1c\u00a0\u0301\u2000\ufeff"))
def test_cleaning_equals_the_slow_way(text):
    kept = (c for c in text if c.isspace() or not (c < " " or c in "\x7f\xad\u2060\ufeff"))
    assert clean(text) == " ".join(unicodedata.normalize("NFC", "".join(kept)).split())


def test_each_word_keeps_its_smallest_keys(corpus, monkeypatch):
    monkeypatch.setattr(reading, "SENTENCES_PER_CHUNK", 37)
    lines = sorted(set(corpus.read_text().splitlines()), key=lambda line: key_of(3, line))
    tokenised = [MOSES.tokenize(line, escape=False) for line in lines]
    frame = ppce.sample_contexts(corpus, tiny.WORDS, max_contexts=4, seed=3).to_frame()
    for word in tiny.WORDS:
        expected = [tokens for tokens in tokenised if word in map(str.lower, tokens)][:4]
        assert frame[frame["word"] == word]["tokens"].tolist() == expected


def test_file_order_and_repeats_change_nothing(contexts, tmp_path):
    lines = tiny.sentences(300) * 2
    random.Random(1).shuffle(lines)
    files = [write(tmp_path, lines[:250], "b.txt"), write(tmp_path, lines[250:], "a.txt")]
    assert ppce.sample_contexts(files, tiny.WORDS, max_contexts=8).checksum == contexts.checksum


@pytest.mark.parametrize("language", ["en", "fr", "de", "zh"])
@settings(max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=6).map("".join).map(clean))
def test_what_is_held_surely_is_a_token(language, text):
    moses = make_segmenter("moses", language)
    for word in ("cat", "5", "Mr", "No"):
        assert word in moses.tokens(text) or not moses.surely_holds(text, word)


@pytest.fixture
def in_three_processes(tmp_path, monkeypatch):
    """Five files, with repeats, and a word that only the last has."""
    monkeypatch.setattr(parallel, "cores", lambda: 3)
    lines = [*tiny.sentences(300), *tiny.sentences(40), "A Zebra ran."]
    files = [write(tmp_path, lines[start:][:70], f"{start}.txt") for start in range(0, 350, 70)]
    options = {"words": [*tiny.WORDS, "zebra"], "max_contexts": 8, "case_sensitive": True}
    alone = ppce.sample_contexts(files, **options)
    monkeypatch.setattr(reading, "BYTES_PER_PROCESS", 100)
    monkeypatch.setattr(sampling, "SENTENCES_PER_PROCESS", 10)
    return files, options, alone


def test_processes_choose_and_resume_what_one_would(in_three_processes, tmp_path, monkeypatch):
    files, options, alone = in_three_processes
    assert "another letter case" in alone.reasons["zebra"]
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    assert ppce.sample_contexts(files, **options, _checkpoint=tmp_path / "part") == alone
    assert len(list(tmp_path.glob("part-*"))) == 3
    assert ppce.sample_contexts(files, **options, _checkpoint=tmp_path / "part") == alone


def test_a_helpers_error_reaches_the_user(in_three_processes):
    files, options, _ = in_three_processes
    files[-1].write_bytes("café".encode("latin-1") * 100)
    with pytest.raises(ValueError, match=r"280\.txt is not UTF-8"):
        ppce.sample_contexts(files, **options)


def test_a_smaller_sample_lies_inside_a_larger(corpus, contexts):
    assert chosen(ppce.sample_contexts(corpus, tiny.WORDS[5:20], max_contexts=3)) < chosen(contexts)


def test_sentences_and_occurrences_are_drawn_uniformly(tmp_path):
    corpus = write(tmp_path, [f"cat and cat {number}" for number in range(4)])
    draws = Counter()
    for seed in range(400):
        contexts = ppce.sample_contexts(
            corpus, ["cat"], max_contexts=1, seed=seed, segmenter="whitespace"
        )
        draws[contexts.checksum] += 1
    assert len(draws) == 8
    assert chisquare(list(draws.values())).pvalue > 0.01


def test_words_of_several_tokens_and_symbols(tmp_path):
    corpus = write(tmp_path, ["The city's AT&T shop sells Ice  cream, null and more."])
    frame = ppce.sample_contexts(corpus, ["city's", "AT&T", "ice cream", "null", ","]).to_frame()
    spans = [t[p : p + n] for _, t, p, n in frame.itertuples(index=False)]
    assert spans == [["city", "'s"], ["AT", "&", "T"], ["Ice", "cream"], ["null"], [","]]


def test_case_and_dropped_words(tmp_path):
    corpus = write(tmp_path, ["Die Maße stimmen.", "Die Masse ist groß.", "Das mag die Katze."])
    words = ["die", "Die", "Maße", "Hund"]
    loose = ppce.sample_contexts(corpus, words, language="de")
    assert loose.counts == {"die": 3, "Maße": 1, "Hund": 0}
    exact = ppce.sample_contexts(corpus, words, language="de", case_sensitive=True, min_contexts=2)
    assert (exact.words, exact.dropped) == (["Die"], ["die", "Maße", "Hund"])


@pytest.mark.parametrize(
    ("language", "line", "part", "whole"),
    [
        ("en", "The in\u00adfor\u00admation is gone.", "for", "information"),
        ("en", "The in\u2060formation is gone.", "in", "information"),
        ("en", "We \u2764\ufe0fcats here.", "\ufe0fcats", "cats"),
        ("ru", "Это за\u0301мок.", "за", "за\u0301мок"),
        ("fa", "من می\u200cروم", "می", "می\u200cروم"),
        ("yo", "Ọ\u0300rẹ\u0301 mi", "rẹ", "ọ\u0300rẹ\u0301"),
        ("th", "ฉันไม่ไป", "ไม", "ไม่"),
    ],
)
def test_no_word_is_cut_at_a_mark_or_joiner(language, line, part, whole, tmp_path):
    contexts = ppce.sample_contexts(write(tmp_path, [line]), [part, whole], language=language)
    assert contexts.counts == {part: 0, whole: 1}


def test_case_follows_the_language(tiny_model, tmp_path):
    corpus = write(tmp_path, ["İnsan suyu sever.", "IRMAK akar.", "Bir ırmak, bir insan."])
    words = ["insan", "İNSAN", "Irmak", "irmak"]
    turkish = ppce.sample_contexts(corpus, words, language="tr-TR")
    assert turkish.counts == {"insan": 2, "Irmak": 2, "irmak": 0}
    assert "another spelling" in turkish.reasons["irmak"]
    assert ppce.sample_contexts(corpus, words).counts == {"insan": 1, "İNSAN": 1, "Irmak": 1}
    static = ppce.Embeddings.from_vectors(turkish.words, [[1], [2]], language="tr")
    for embeddings in (ppce.extract(ppce.Encoder(tiny_model("bert")), turkish), static):
        assert embeddings.rows(["İnsan", "ırmak", "irmak"]).tolist() == [0, 1, -1]


def test_a_segmenter_of_the_users_own(tmp_path):
    corpus = write(tmp_path, ["river|bank", "banker"])
    contexts = ppce.sample_contexts(corpus, ["bank"], segmenter=lambda text: text.split("|"))
    assert chosen(contexts) == {("bank", ("river", "bank"), 1)}


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        ("cat", {}, "must be a list"),
        ([], {}, "at least one word"),
        ([float("nan")], {}, "must be a string"),
        (["zebra"], {}, "Lower min_contexts"),
        (["cat"], {"min_contexts": 5, "max_contexts": 2}, "max_contexts"),
        (["cat"], {"language": "English"}, "such as en"),
        (["cat"], {"segmenter": "jieba"}, "Choose from"),
    ],
)
def test_bad_arguments(words, options, message, corpus):
    with pytest.raises(ValueError, match=message):
        ppce.sample_contexts(corpus, words, **options)


def test_an_interrupted_sampling_goes_on_to_the_same_contexts(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "SENTENCES_PER_CHUNK", 37)
    monkeypatch.setenv("PPCE_CHECKPOINT_SECONDS", "0")
    expected = ppce.sample_contexts(corpus, tiny.WORDS, max_contexts=4)
    read = reading.read_sentences

    def stops(*arguments):
        yield from list(read(*arguments))[:150]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reading, "read_sentences", stops)
        ppce.sample_contexts(corpus, tiny.WORDS, max_contexts=4, _checkpoint=tmp_path / "part")
    assert (tmp_path / "part").exists()
    resumed = ppce.sample_contexts(
        corpus, tiny.WORDS, max_contexts=4, _checkpoint=tmp_path / "part"
    )
    assert resumed == expected


def test_chinese_under_each_segmenter_gives_the_same_vector(tiny_model, tmp_path):
    encoder = ppce.Encoder(tiny_model("xlm-roberta"))
    whole, split = write(tmp_path, ["我去银行取钱"]), write(tmp_path, ["我 去 银行 取 钱"], "b.txt")
    ways = [(whole, None), (split, "whitespace"), (whole, lambda text: text.partition("银行"))]
    inputs = encoder.tokenizer("我去银行取钱", return_tensors="pt")
    pieces = sorted({inputs.char_to_token(2), inputs.char_to_token(3)})
    expected = encoder.model(**inputs).last_hidden_state[0, pieces].mean(dim=0)
    for corpus, segmenter in ways:
        contexts = ppce.sample_contexts(corpus, ["银行"], language="zh", segmenter=segmenter)
        found = ppce.extract(encoder, contexts).vectors(layer=tiny.DEPTH)[0]
        assert found == pytest.approx(expected.numpy(), abs=1e-5)
    with pytest.raises(ValueError, match="银行: only inside a longer token"):
        ppce.sample_contexts(whole, ["河岸", "银行"], segmenter="whitespace")


def test_curled_and_straight_apostrophes_are_one(tmp_path):
    corpus = write(tmp_path, ["The city's bank.", "The city’s river.", "A city bank."])
    for word in ("city's", "City’s"):
        assert ppce.sample_contexts(corpus, [word]).counts == {word: 2}


def test_reasons_for_phrases_and_rare_words(tmp_path):
    corpus = write(tmp_path, ["An Ice Cream van.", "A van, a cat."])
    words = ["van", "cat", "ice cream", "ice age"]
    contexts = ppce.sample_contexts(corpus, words, min_contexts=2, case_sensitive=True)
    assert contexts.reasons == {
        "cat": "only 1 of the 2 contexts needed",
        "ice cream": "only in another letter case, as in “Ice Cream”",
        "ice age": "not in the corpus",
    }
