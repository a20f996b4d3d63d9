"""Check a GPU's results against the CPU's, and time both, on models built from their configs."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers as hf

import ppce
from ppce.benchmark.timing import timed
from ppce.benchmark.workloads import difference
from ppce.models import checkpoints
from ppce.probes.glue.bilstm import SentenceClassifier
from ppce.support.devices import choose_device
from ppce.support.errors import RunFailedError

_WORDS = [f"w{number}" for number in range(1000)]
_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS]


class Check(NamedTuple):
    """`gap` is the largest distance of a vector from the CPU's, as a share of its length."""

    work: str
    times: str
    gap: float
    allowed: float

    @property
    def has_passed(self) -> bool:
        return self.gap <= self.allowed

    def __str__(self) -> str:
        return (
            f"{'ok' if self.has_passed else 'FAILED':7}{self.work:26}{self.times}, "
            f"difference {self.gap:.0e} (at most {self.allowed:.0e})"
        )


def checks(device: str, *, sentences: int = 200, width: int = 768) -> Iterator[Check]:
    """A masked and a causal model, and the BiLSTM. At width 768 the models are of base size."""
    choose_device(device)
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(_WORDS, rng.integers(5, 40))) for _ in range(sentences)]
    sizes = {
        "num_hidden_layers": max(2, width // 64),
        "num_attention_heads": max(1, width // 64),
        "hidden_size": width,
        "vocab_size": len(_PIECES),
    }
    for config in (
        hf.BertConfig(intermediate_size=4 * width, **sizes),
        hf.GPT2Config(bos_token_id=None, eos_token_id=None, **sizes),
    ):
        with tempfile.TemporaryDirectory() as folder:
            torch.manual_seed(0)
            tokenizer = hf.BertTokenizer({piece: number for number, piece in enumerate(_PIECES)})
            model = Path(folder, config.model_type)
            checkpoints.save(hf.AutoModel.from_config(config), tokenizer, model)
            yield from _of_a_model(model, device, texts)
    # By default cuDNN's LSTM multiplies in TF32, which has three decimal digits.
    yield _compared("BiLSTM, with gradients", lambda on: _bilstm(on, width), "cpu", device, 5e-2)


def _of_a_model(model: Path, device: str, texts: list[str]) -> Iterator[Check]:
    (corpus := model.with_name("corpus.txt")).write_text("\n".join(texts))
    contexts, few = ppce.sample_contexts(corpus, _WORDS, max_contexts=5), texts[: len(texts) // 4]

    def extracted(encoder: Any) -> list[np.ndarray]:
        embeddings = ppce.extract(encoder, contexts)
        methods = ("raw", "ulen", "zscore", "minmax")
        return [embeddings.vectors(layer=encoder.depth, method=method) for method in methods]

    works: dict[str, Callable[[Any], Any]] = {
        "encode": lambda encoder: encoder.encode([text.split() for text in texts]),
        "extract": extracted,
        "Embedder": lambda encoder: [ppce.Embedder(encoder, pooling="max").encode(few)],
    }
    on_cpu, on_device = (ppce.Encoder(model, device=on) for on in ("cpu", device))
    for name, work in works.items():
        yield _compared(f"{model.name}: {name}", work, on_cpu, on_device, 1e-3)
    # A resumed pass equals an undisturbed one only if each block gives the same bits every time.
    if not np.array_equal(extracted(on_device), extracted(on_device)):
        raise RunFailedError(f"Two equal extractions on {device} gave different vectors.")
    halved = ppce.Encoder(model, device=device, dtype="bfloat16")
    yield _compared(
        f"{model.name}: embed in bfloat16", lambda e: [e.embed(few)], on_cpu, halved, 0.1
    )


def _bilstm(device: str, width: int) -> list[np.ndarray]:
    """Its outputs and gradients for one random batch."""
    on = choose_device(device)
    torch.manual_seed(0)
    model = SentenceClassifier(width, 3, pair=True, hidden_size=width // 3, dropout=0).to(on)
    masks = (torch.arange(30) < torch.randint(3, 30, (2, 32, 1))).to(on)
    (outputs := model(*torch.randn(2, 32, 30, width).to(on), *masks)).square().mean().backward()
    slopes = torch.cat([weights.grad.flatten() for weights in model.parameters()])
    return [one.detach().cpu().numpy().reshape(1, -1) for one in (outputs, slopes)]


def _compared(
    name: str, work: Callable[[Any], Any], on_cpu: Any, on_device: Any, allowed: float
) -> Check:
    work(on_device)  # The first call loads kernels.
    expected, found = timed(lambda: work(on_cpu)), timed(lambda: work(on_device))
    times = f"CPU {expected.seconds:6.2f} s, device {found.seconds:6.2f} s"
    return Check(name, times, difference(expected.result, found.result), allowed)
