"""Span files with known answers."""

import pytest

from ppce.data.formats import span_files
from ppce.data.span_tasks import read_span_task
from tests import tiny


def read(reader, text, folder):
    (folder / "file").write_text(text)
    return reader(folder / "file")


def conllu(*rows):
    return "".join(
        f"{n}\t{w}\t_\t{tag}\t_\t_\t{h}\tdep\t_\t{misc}\n" for n, w, tag, h, misc in rows
    )


def test_constituents(tmp_path):
    text = "( (S (NP-SBJ=1 (DT The)\n (NN -LRB-a)) (NP (-NONE- *)) (S (VP (VBD ran)))))"
    text += "\n(ROOT (X (X x)))"
    first, second = read(span_files.constituents, text, tmp_path)
    assert (first.words, second.words) == (["The", "(a", "ran"], ["x"])
    expected = {("NP", (0, 2)), ("VP", (2, 3)), ("S", (2, 3)), ("S", (0, 3))}
    assert {(label, span) for (span,), label in first.targets} == expected
    for broken in (text[:-1], text + ")"):
        with pytest.raises(ValueError, match="tree"):
            read(span_files.constituents, broken, tmp_path)


def test_semantic_roles(tmp_path):
    rows = [("Old", "(ARG0*", "(V*)"), ("(", "*)", "(ARG1*)"), ("ran", "(V*)", "*")]
    text = "".join(f"d 0 {n} {w} X (NP* - - {a} {b}\n" for n, (w, a, b) in enumerate(rows))
    (sentence,) = read(span_files.semantic_roles, text, tmp_path)
    assert sentence.targets == [(((2, 3), (0, 2)), "ARG0"), (((0, 1), (1, 2)), "ARG1")]
    for broken in ("* (ARG1", ") (ARG1"):
        with pytest.raises(ValueError, match="line 1"):
            read(span_files.semantic_roles, text.replace("*) (ARG1", broken), tmp_path)
    with pytest.raises(ValueError, match="skeleton"):
        read(span_files.semantic_roles, text.replace("Old", "[WORD]"), tmp_path)


def test_coreference_and_pronouns(tmp_path):
    first = conllu(
        (1, "The", "DET", 2, "Entity=(1-animal"),
        (2, "cat", "NOUN", 3, "SpaceAfter=No|Entity=1)"),
        (3, "saw", "VERB", 0, "_"),
        (4, "food", "NOUN", 3, "Entity=(9-alone)"),
        (5, "its", "PRON", 6, "Entity=(2-object(1-animal)"),
        (6, "bowl", "NOUN", 3, "Entity=2)"),
    )
    later = conllu((1, "It", "PRON", 0, "Entity=(2-object)"))
    text = f"{first}\n{later}\n# newdoc\n{conllu((1, 'A', 'X', 0, 'Entity=(9-other)'))}"
    assert read(span_files.coreference, text, tmp_path)[0].targets == [
        (((0, 2), (4, 5)), "same"),
        (((0, 2), (4, 6)), "different"),
        (((4, 5), (4, 6)), "different"),
    ]
    assert read(span_files.pronouns, text, tmp_path)[0].targets == [
        (((4, 5), (1, 2)), "same"),
        (((4, 5), (3, 4)), "different"),
    ]


def test_the_real_files_have_their_published_counts(real_data):
    def count(reader, path):
        return sum(len(sentence.targets) for sentence in reader(real_data / "edge" / path))

    assert count(span_files.entities, "ner_wnut17/wnut17train.conll") == 1975
    assert count(span_files.semantic_roles, "srl_propbank_ewt/dev.conll") == 9547
    trees, mentions = (
        read_span_task(name, sentences=200) for name in ("constituents", "coreference")
    )
    assert trees.sentences == mentions.sentences
    assert "S\nVP" in trees.labels


def test_a_task_whose_test_split_alone_is_cut_is_partial(tmp_path):
    folder = tiny.save_parsed(tmp_path / "bank", count=60)
    assert [read_span_task(f"pos:{folder}", sentences=n).partial for n in (100, 240)] == [
        True,
        False,
    ]


def test_data_that_cannot_be_downloaded_says_where_it_goes():
    with pytest.raises(FileNotFoundError, match=r"edge/gum/gum-train.ptb under .*amir-zeldes"):
        read_span_task("constituents")
