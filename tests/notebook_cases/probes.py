"""The cheapest runs of notebooks 11 to 14 that go through every cell."""

from tests import tiny


def probing(folder, tiny_model, tiny_lm, corpus):
    lines = (
        f"{s}\t{len(t) % 2}\t{t}"
        for n, s in enumerate(["tr", "va", "te"])
        for t in tiny.sentences(20, n)
    )
    (folder / "mine.txt").write_text("\n".join(lines))
    return {
        "model": tiny_model("bert"),
        "treebank": tiny.save_parsed(folder / "bank", count=20),
        "tasks": f"pos,word-order,{folder / 'mine.txt'}",
        "layers": "0,2",
        "probes": "linear,knn",
        "complexity": "true",
        "epochs": 1,
    }


def edge_probing(folder, tiny_model, tiny_lm, corpus):
    bank = tiny.save_parsed(folder / "bank", count=20)
    return {
        "model": tiny_model("bert"),
        "tasks": ",".join(f"{name}:{bank}" for name in ("dependencies", "coreference", "pronouns")),
        "layers": "0,2",
        "cumulative": "true",
        "epochs": 1,
    }


def structural_probe(folder, tiny_model, tiny_lm, corpus):
    return {
        "model": tiny_model("bert"),
        "compare_with": tiny_model("gpt2"),
        "treebank": tiny.save_parsed(folder / "bank", count=40),
        "layers": "0,2",
        "ranks": 2,
        "epochs": 2,
        "text": "A $cat$ <b> ran.",
    }


def numeracy(folder, tiny_model, tiny_lm, corpus):
    (folder / "static.txt").write_text("".join(f"{n} {n / 50} {n % 7}\n" for n in range(80)))
    return {
        "model": tiny_model("bert"),
        "tasks": "list-maximum,decoding",
        "ranges": "0..99,-30..30",
        "layers": "0,2",
        "baselines": folder / "static.txt",
        "examples": 128,
        "epochs": 1,
    }


CASES = {
    "11_probing": probing,
    "12_edge_probing": edge_probing,
    "13_structural_probe": structural_probe,
    "14_numeracy": numeracy,
}
