"""Tiny random models of many more families than `tiny` has, with their language-model heads."""

from functools import cache

import torch
import transformers as hf

from tests import tiny

DEPTH, DIM, MAX_LENGTH = 4, 32, 64

_SIZES = {
    "hidden_size": DIM,
    "num_hidden_layers": DEPTH,
    "num_attention_heads": 4,
    "intermediate_size": 32,
    "max_position_embeddings": MAX_LENGTH,
    "initializer_range": 0.2,
}
_GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
_EXPERTS = _GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_LINEAR = {
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
_MAMBA2 = {"mamba_n_heads": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}

MASKED = {
    "albert": {"embedding_size": 8},
    "bert": {},
    "big_bird": {"attention_type": "original_full"},
    "convbert": {"embedding_size": DIM},
    "data2vec-text": {},
    "deberta": {},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c"], "conv_kernel_size": 3},
    "distilbert": {"hidden_dim": 32},
    "electra": {"embedding_size": 8},
    "ernie": {},
    "fnet": {},
    "longformer": {"attention_window": 8},
    "megatron-bert": {},
    "mobilebert": {
        "embedding_size": 8,
        "intra_bottleneck_size": 16,
        "normalization_type": "layer_norm",
    },
    "modernbert": {"cls_token_id": 0, "sep_token_id": 2, "local_attention": 8},
    "mpnet": {},
    "nystromformer": {},
    "rembert": {"input_embedding_size": 8, "output_embedding_size": 8},
    "roberta": {},
    "roformer": {},
    "squeezebert": {"embedding_size": DIM},
    "xlm": {},
    "yoso": {"conv_window": 3},
}
CAUSAL = {
    "bamba": {"num_key_value_heads": 2, "attn_layer_indices": [2]} | _MAMBA2,
    "bloom": {},
    "cohere": _GROUPED,
    "falcon": {},
    "falcon_mamba": {"state_size": 4},
    "gemma2": _GROUPED | {"sliding_window": 4},
    "gemma3": _GROUPED | {"sliding_window": 4},
    "gpt2": {},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]], "window_size": 4},
    "gpt_neox": {},
    "gpt_oss": _GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "gptj": {"rotary_dim": 4},
    "jamba": _EXPERTS | {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2": _GROUPED | {"full_attn_idxs": [1, 2]},
    "llama": _GROUPED,
    "mamba": {"state_size": 4},
    "mamba2": {"num_heads": 8, "head_dim": 8, "n_groups": 1, "state_size": 4, "chunk_size": 8},
    "mistral": _GROUPED | {"sliding_window": 4},
    "mixtral": _GROUPED | {"num_local_experts": 4},
    "olmo2": _GROUPED,
    "olmoe": _EXPERTS,
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": DIM},
    "phi": {},
    "phi3": {},
    "qwen2": _GROUPED,
    "qwen3": _GROUPED,
    "qwen3_moe": _EXPERTS,
    "qwen3_next": _EXPERTS | _LINEAR | {"shared_expert_intermediate_size": 16},
    "recurrent_gemma": _GROUPED | {"lru_width": DIM, "attention_window_size": 16},
    "rwkv": {},
    "xglm": {"ffn_dim": 32},
}

# One of each way in which a family has departed from BERT and GPT-2.
QUICK = ["convbert", "mobilebert", "mamba", "mixtral", "qwen3_next", "gemma3"]


@cache
def _tokenizer(is_causal):
    tokenizer = tiny._tokenizer("llama" if is_causal else "bert")
    tokenizer.mask_token = "<unk>"
    return tokenizer


def _config(family, vocab_size):
    ids = {"vocab_size": vocab_size, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    settings = ids | _SIZES | (MASKED | CAUSAL)[family]
    if family != "gemma3":
        return hf.AutoConfig.for_model(family, **settings)
    # As deep as the text model, so that its blocks could be taken for the text model's.
    vision = {"hidden_size": 8, "num_hidden_layers": DEPTH, "num_attention_heads": 2}
    vision |= {"intermediate_size": 8, "image_size": 8, "patch_size": 4}
    return hf.Gemma3Config(text_config=settings, vision_config=vision, mm_tokens_per_image=4)


def auto_class(family):
    return hf.AutoModelForCausalLM if family in CAUSAL else hf.AutoModelForMaskedLM


def save(family, folder):
    tokenizer = _tokenizer(family in CAUSAL)
    torch.manual_seed(0)
    auto_class(family).from_config(_config(family, len(tokenizer))).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
