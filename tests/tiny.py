"""Tiny random models of each family, and a small corpus, all built here."""

import json
import random

import numpy as np
import torch
import transformers as hf
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

WORDS = """the a of and in was to river bank money cash tiger cat dog car train plane book paper
king queen man woman boy girl father mother brother sister old new smart intelligent hard
difficult happy cheerful fast rapid computer keyboard doctor nurse city town bread butter
ice cream love sex big bigger small smaller good better""".split()  # noqa: SIM905

FAMILIES = ["bert", "roberta", "gpt2", "xlnet", "xlm-roberta", "t5", "bart", "llama", "modernbert"]
DEPTH, DIM, MAX_LENGTH = 3, 16, 48
# Like Llama 3's, it trims the text, and writes the BOS token that the tokenizer would add too.
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}man: {{ turn.content | trim }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}cat:\n{% endif %}"
)


def sentences(count, seed=0):
    rng = random.Random(seed)
    lines = (" ".join(rng.choices(WORDS, k=rng.randint(3, 12))) for _ in range(count))
    return [f"{line.capitalize()}." for line in lines]


TOKENIZERS_TEXTS = [*sentences(200), "我去银行取钱 银行 银行 , ' - z x j v y"]


def _word_pieces(specials):
    """Listed, because WordPiece's trainer breaks its ties differently in each process."""
    letters = sorted(set("".join(TOKENIZERS_TEXTS)) - {" "})
    inner = [f"##{letter}" for letter in letters if letter.islower()]
    starts = [word[:3] for word in WORDS]
    pieces = [*specials, *letters, *inner, *starts, "##er", "##her", "##ter", "##in", "##an"]
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def _tokenizer(family):
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    options = {"vocab_size": 330, "special_tokens": specials, "show_progress": False}
    if family == "bert":
        backend = Tokenizer(models.WordPiece(_word_pieces(specials), unk_token="<unk>"))
        backend.normalizer = normalizers.BertNormalizer(lowercase=False)
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = None
    elif family in ("xlnet", "xlm-roberta", "t5"):
        backend = Tokenizer(models.BPE(unk_token="<unk>"))
        backend.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.BpeTrainer(**options | {"vocab_size": 130})
    else:
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options
        )
    if trainer:
        backend.train_from_iterator(TOKENIZERS_TEXTS, trainer)
    template = {"gpt2": "$A", "llama": "<s> $A", "t5": "$A </s>", "xlnet": "$A </s> <s>:2"}
    backend.post_processor = processors.TemplateProcessing(
        template.get(family, "<s> $A </s>"), special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    typed = ["token_type_ids"] if family in ("bert", "xlnet") else []
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
        pad_token=None if family in ("gpt2", "llama") else "<pad>",
        padding_side="left" if family in ("xlnet", "llama") else "right",
        chat_template=CHAT_TEMPLATE if family == "llama" else None,
        model_input_names=["input_ids", *typed, "attention_mask"],
    )


def _config(family, vocab_size):
    ids = {"vocab_size": vocab_size, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    sizes = {
        "hidden_size": DIM,
        "num_hidden_layers": DEPTH,
        "num_attention_heads": 2,
        "intermediate_size": 32,
        "max_position_embeddings": MAX_LENGTH,
        "initializer_range": 0.3,
    }
    special = {
        "gpt2": {"n_embd": DIM, "n_layer": DEPTH, "n_head": 2, "n_positions": MAX_LENGTH},
        "xlnet": {
            "d_model": DIM,
            "n_layer": DEPTH,
            "n_head": 2,
            "d_inner": 32,
            "initializer_range": 0.3,
        },
        "t5": {"d_model": DIM, "num_layers": DEPTH, "num_heads": 2, "d_kv": 8, "d_ff": 32},
        "bart": {
            "d_model": DIM,
            "max_position_embeddings": MAX_LENGTH,
            "encoder_layers": DEPTH,
            "decoder_layers": 1,
            **{
                f"{side}_{name}": size
                for side in ("encoder", "decoder")
                for name, size in (("attention_heads", 2), ("ffn_dim", 32))
            },
        },
        "albert": sizes | {"embedding_size": 8},
        "distilbert": sizes | {"hidden_dim": 32},
        "modernbert": sizes | {"cls_token_id": 0, "sep_token_id": 2, "local_attention": 8},
    }
    return hf.AutoConfig.for_model(family, **ids, **special.get(family, sizes))


def save_model(family, folder, seed=0, auto=hf.AutoModel):
    tokenizer = _tokenizer(family)
    torch.manual_seed(seed)
    auto.from_config(_config(family, len(tokenizer))).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_language_model(family, folder):
    """With its head. <unk> serves as the mask, so that the vocabulary stays the same."""
    is_causal = family in ("gpt2", "llama", "xlnet")
    save_model(
        family, folder, auto=hf.AutoModelForCausalLM if is_causal else hf.AutoModelForMaskedLM
    )
    hf.AutoTokenizer.from_pretrained(folder, mask_token="<unk>").save_pretrained(folder)
    return folder


def save_glue(folder, rows=60):
    """SST-2, where "happy" decides the label, and STS-B, where the words in common do."""
    rng = random.Random(0)
    for task, header in (("SST-2", "sentence\tlabel"), ("STS-B", "sentence1\tsentence2\tscore")):
        (folder / task).mkdir(parents=True)
        for split in ("train", "dev"):
            lines = [header]
            for _ in range(rows):
                first, second = rng.sample(WORDS[:12], 5), rng.sample(WORDS[:12], 5)
                if task == "STS-B":
                    lines.append(
                        f"{' '.join(first)}\t{' '.join(second)}\t{len({*first} & {*second})}"
                    )
                else:
                    label = rng.randrange(2)
                    first.insert(rng.randrange(5), ["hard", "happy"][label])
                    lines.append(f"{' '.join(first)}\t{label}")
            (folder / task / f"{split}.tsv").write_text("\n".join(lines))
    return [f"{folder}/SST-2", f"{folder}/STS-B"]


def pairs(count):
    """Each with the share of words that its texts have in common."""
    texts = list(zip(sentences(count, 1), sentences(count, 2), strict=True))
    words = [[set(text[:-1].lower().split()) for text in pair] for pair in texts]
    shares = [round(len(a & b) / len(a | b), 2) for a, b in words]
    return [(*pair, share) for pair, share in zip(texts, shares, strict=True)]


def save_pairs(file, count=90):
    file.write_text("".join(f"{a},{b},{score}\n" for a, b, score in pairs(count)))
    return file


def save_retrieval(folder, count=40):
    """In BEIR's layout. Each query is the start of one document."""
    (folder / "qrels").mkdir(parents=True)
    documents = sentences(count, 3)
    queries = [" ".join(text.split()[:3]) for text in documents[: count // 2]]
    for name, texts in (("corpus", documents), ("queries", queries)):
        lines = (
            json.dumps({"_id": str(n), "text": t, "metadata": {}}) for n, t in enumerate(texts)
        )
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    rows = (f"{n}\t{n}\t2\n{n}\t{n + 7}\t{n % 2}\n" for n in range(len(queries)))
    (folder / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows))
    return folder


def save_treebank(folder, count=40):
    folder.mkdir()
    for seed, split in enumerate(("train", "dev", "test")):
        lines = []
        for sentence in sentences(count, seed):
            for number, word in enumerate(["<b>", *sentence.split()], start=1):
                tag = "NOUN" if len(word) > 3 else "DET"
                lines.append(f"{number}\t{word}\t_\t{tag}\t_\t_\t0\troot\t_\t_")
            lines.append("")
        (folder / f"xx-{split}.conllu").write_text("\n".join(lines))
    return folder


def exercises(model, sentences):
    """The blanks that `LanguageLoss` makes with its default seed."""
    rng = np.random.default_rng(0)
    return [model.exercise(model.pieces.of_words(words).ids, rng) for words in sentences]


def stacked(tokens):
    """(tokens, layers, dim)"""
    return np.stack(list(tokens.by_layer.values()), axis=1)


def save_parsed(folder, count=60, longest=None):
    """Random trees with features and coreference, in CoNLL-U."""
    folder.mkdir()
    for seed, split in enumerate(("train", "dev", "test")):
        rng, lines = random.Random(seed), []
        for sentence in sentences(count, seed):
            lines.append("# newdoc")
            for number, word in enumerate(
                ["$Cat$", "dog", *sentence.split()[:longest], "it"], start=1
            ):
                tag = "NOUN" if len(word) > 2 else "DET"
                head = rng.randrange(1, number) if number > 1 else 0
                relation = rng.choice(["nsubj", "obj"]) if head else "root"
                feats = rng.choice(["Number=Sing|Tense=Past", "Number=Plur|Tense=Pres"])
                entity = {1: 1, 2: 2, 3: 2}.get(number, 1 if word == "it" else None)
                cells = [number, word, "_", tag, "_", f"{feats}|VerbForm=Fin", head, relation, "_"]
                lines.append(
                    "\t".join(map(str, [*cells, f"Entity=({entity}-x)" if entity else "_"]))
                )
            lines.append("")
        (folder / f"xx-{split}.conllu").write_text("\n".join(lines))
    return folder
