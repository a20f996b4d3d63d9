"""The cheapest runs of notebooks 15 to 18."""

from ppce.models import LazyModel
from tests import tiny


def factual_knowledge(folder, tiny_model, tiny_lm, corpus):
    bert, gpt2 = (set(LazyModel(tiny_lm(one)).piece_of(tiny.WORDS)) for one in ("bert", "gpt2"))
    word, other = sorted(bert & gpt2)[:2]
    rows = [f"<b> was ___ .,{word},one", f"=1+1 ___,{other},one", f"old ___,{word},two"]
    rows += ["the ___,xyzzy,one", f"___ was old,{word},two"]  # The last is for BERT alone.
    (folder / "mine.csv").write_text("\n".join(["query,answer,relation", *rows]))
    models = {"model": tiny_lm("bert"), "compare_with": tiny_lm("gpt2")}
    return models | {"tasks": folder / "mine.csv", "text": "the ___ was"}


def attention(folder, tiny_model, tiny_lm, corpus):
    bank = tiny.save_parsed(folder / "bank", longest=7)  # Attention can't pass the window.
    return {"model": tiny_lm("bert"), "treebank": bank, "text": "A $cat$ <b> ran."}


def saliency(folder, tiny_model, tiny_lm, corpus):
    bank = tiny.save_parsed(folder / "bank", longest=7)
    typed = {"text": "the river ___ was", "answer": "a"}
    return {"model": tiny_lm("bert"), "treebank": bank, "sentences": 3} | typed


def probe_objective(folder, tiny_model, tiny_lm, corpus):
    lines = (f"{line},{'cat' in line}" for line in tiny.sentences(200))
    (folder / "mine.csv").write_text("\n".join(["text,label", *lines]))
    data = {"treebank": tiny.save_parsed(folder / "bank", longest=7), "data": folder / "mine.csv"}
    training = {"alpha": 0.5, "focus_layer": 2, "learning_rate": 0.01}
    return {"model": tiny_lm("bert"), "dtype": "bfloat16"} | training | data


CASES = {
    "15_factual_knowledge": factual_knowledge,
    "16_attention": attention,
    "17_saliency": saliency,
    "18_probe_objective": probe_objective,
}
