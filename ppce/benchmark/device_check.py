"""Check a GPU's results against the CPU's, and time both, on models built from their configs."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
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

WORDS = [f"w{number}" for number in range(1000)]


class Check(NamedTuple):
    """`gap` is the largest distance of a vector from the CPU's, as a share of its length."""

    work: str
    cpu_seconds: float
    seconds: float
    gap: float
    allowed: float

    @property
    def has_passed(self) -> bool:
        return self.gap <= self.allowed

    def __str__(self) -> str:
        return (
            f"{'ok' if self.has_passed else 'FAILED':7}{self.work:26}"
            f"CPU {self.cpu_seconds:6.2f} s, device {self.seconds:6.2f} s, "
            f"difference {self.gap:.0e} (at most {self.allowed:.0e})"
        )


def checks(device: str, *, sentences: int = 200, width: int = 768) -> Iterator[Check]:
    """A masked and a causal model, and the BiLSTM. At width 768 the models are of base size."""
    choose_device(device)
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, rng.integers(5, 40))) for _ in range(sentences)]
    sizes = {"num_hidden_layers": max(2, width // 64), "num_attention_heads": max(1, width // 64)}
    sizes |= {"hidden_size": width, "vocab_size": len(WORDS) + 5}
    configs = [
        hf.BertConfig(intermediate_size=4 * width, **sizes),
        hf.GPT2Config(bos_token_id=None, eos_token_id=None, **sizes),
    ]
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus.txt")).write_text("\n".join(texts))
        contexts = ppce.sample_contexts(corpus, WORDS, max_contexts=5)
        for config in configs:
            model = _saved(config, Path(folder, config.model_type))
            yield from _of_a_model(model, device, texts, contexts)
    # By default cuDNN's LSTM multiplies in TF32, which has three decimal digits.
    yield _compared("BiLSTM, with gradients", _bilstm("cpu", width), _bilstm(device, width), 5e-2)


def _saved(config: Any, folder: Path) -> Path:
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = hf.BertTokenizer({piece: number for number, piece in enumerate(pieces)})
    torch.manual_seed(0)
    checkpoints.save(hf.AutoModel.from_config(config), tokenizer, folder)
    return folder


def _of_a_model(model: Path, device: str, texts: list[str], contexts: Any) -> Iterator[Check]:
    def words(encoder: Any) -> list[np.ndarray]:
        return list(encoder.encode([text.split() for text in texts]))

    def extracted(encoder: Any) -> list[np.ndarray]:
        embeddings = ppce.extract(encoder, contexts)
        methods = ("raw", "ulen", "zscore", "minmax")
        return [embeddings.vectors(layer=encoder.depth, method=method) for method in methods]

    def compared(
        name: str, work: Callable[[Any], Any], on: list[Any], allowed: float = 1e-3
    ) -> Check:
        on_cpu, on_device = (partial(work, one) for one in on)
        return _compared(f"{model.name}: {name}", on_cpu, on_device, allowed)

    encoders = [ppce.Encoder(model, device=on) for on in ("cpu", device)]
    yield compared("encode", words, encoders)
    yield compared("extract", extracted, encoders)
    # A resumed pass equals an undisturbed one only if each block gives the same bits every time.
    if not np.array_equal(extracted(encoders[1]), extracted(encoders[1])):
        raise RunFailedError(f"Two equal extractions on {device} gave different vectors.")
    embedders = [ppce.Embedder(model, device=on, pooling="max") for on in ("cpu", device)]
    few = texts[: len(texts) // 4]
    yield compared("Embedder", lambda embedder: [embedder.encode(few)], embedders)
    halved = [encoders[0], ppce.Encoder(model, device=device, dtype="bfloat16")]
    yield compared("embed in bfloat16", lambda encoder: [encoder.embed(few)], halved, 0.1)


def _bilstm(device: str, width: int) -> Callable[[], list[np.ndarray]]:
    on = choose_device(device)
    torch.manual_seed(0)
    model = SentenceClassifier(width, 3, pair=True, hidden_size=width // 3, dropout=0).to(on)
    lengths = torch.randint(3, 30, (2, 32, 1))
    texts = [torch.randn(32, 30, width).to(on) for _ in lengths]
    masks = [(torch.arange(30) < n).to(on) for n in lengths]

    def work() -> list[np.ndarray]:
        model.zero_grad()
        (outputs := model(*texts, *masks)).square().mean().backward()
        slopes = torch.cat([weights.grad.flatten() for weights in model.parameters()])
        return [one.detach().cpu().numpy().reshape(1, -1) for one in (outputs, slopes)]

    return work


def _compared(
    work: str, on_cpu: Callable[[], Any], on_device: Callable[[], Any], allowed: float = 1e-3
) -> Check:
    on_device()  # The first call loads kernels.
    expected, found = timed(on_cpu), timed(on_device)
    gap = difference(expected.result, found.result)
    return Check(work, expected.seconds, found.seconds, gap, allowed)
