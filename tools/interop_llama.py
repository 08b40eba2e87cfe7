"""A model shaped like Llama, under Hugging Face's names, that interop.py trains and decodes in both."""

from __future__ import annotations

from pathlib import Path

import torch
from binding import NO_TENSOR, AttentionOptions, DenseOptions, Tapegrad, expect, options
from interop_models import exchange
from torch import nn

WORDS, WIDTH, HIDDEN, HEADS, KV_HEADS, LAYERS = 97, 48, 80, 6, 2, 2
HEAD, BASE, STEPS = WIDTH // HEADS, 500.0, 40


def linears(**shapes: tuple[int, int]) -> nn.ModuleDict:
    return nn.ModuleDict({f"{name}_proj": nn.Linear(*shape, bias=False) for name, shape in shapes.items()})


def turned(x: torch.Tensor) -> torch.Tensor:
    angles = torch.outer(torch.arange(x.shape[-2]).float(), BASE ** (-torch.arange(0, HEAD, 2) / HEAD))
    z = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([z.real, z.imag], -1)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        wide, narrow = (WIDTH, WIDTH), (WIDTH, KV_HEADS * HEAD)
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.self_attn = linears(q=wide, k=narrow, v=narrow, o=wide)
        self.mlp = linears(gate=(WIDTH, HIDDEN), up=(WIDTH, HIDDEN), down=(HIDDEN, WIDTH))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = self.input_layernorm(x)
        q, k, v = (self.self_attn[f"{n}_proj"](h).unflatten(-1, (-1, HEAD)).transpose(1, 2) for n in "qkv")
        h = nn.functional.scaled_dot_product_attention(turned(q), turned(k), v, is_causal=True, enable_gqa=True)
        x = x + self.self_attn["o_proj"](h.transpose(1, 2).flatten(2))
        h = self.post_attention_layernorm(x)
        return x + self.mlp["down_proj"](nn.functional.silu(self.mlp["gate_proj"](h)) * self.mlp["up_proj"](h))


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.norm, self.lm_head = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.lm_head(self.norm(self.layers(self.embed_tokens(tokens))))


def logits_of(tg: Tapegrad, model: int, tokens: torch.Tensor, **caching: int) -> int:
    attending = options(AttentionOptions, no_bias=True, kv_heads=KV_HEADS, rotary_base=BASE, **caching)

    def dense(name: str, x: int, units: int, activation: str = "identity") -> int:
        return int(tg.nn_dense_with(model, name, x, units, activation, options(DenseOptions, no_bias=True)))

    x = tg.nn_embedding(model, "embed_tokens", tg.from_torch(tokens), WORDS, WIDTH)
    for layer in (f"layers.{i}" for i in range(LAYERS)):
        h = tg.nn_rms_norm(model, f"{layer}.input_layernorm", x)
        h = tg.nn_self_attention_with(model, f"{layer}.self_attn", h, HEADS, True, NO_TENSOR, attending)
        x = tg.add(x, h)
        h = tg.nn_rms_norm(model, f"{layer}.post_attention_layernorm", x)
        gate, up = dense(f"{layer}.mlp.gate_proj", h, HIDDEN, "swish"), dense(f"{layer}.mlp.up_proj", h, HIDDEN)
        x = tg.add(x, dense(f"{layer}.mlp.down_proj", tg.mul(gate, up), WIDTH))
    return dense("lm_head", tg.nn_rms_norm(model, "norm", x), WORDS)


def llama(tg: Tapegrad, path: Path) -> str:
    tokens = torch.randint(WORDS, (3, 10))
    return exchange(tg, path, Llama(), tokens, lambda model: logits_of(tg, model, tokens))


def llama_decoding(tg: Tapegrad, path: Path) -> str:
    """PyTorch runs the whole text for each token, and we run only what is new, with a cache."""
    theirs, text = Llama(), torch.randint(WORDS, (2, 5))
    model, cache, done, worst = tg.model_new(1), tg.model_new(0), 0, 0.0
    try:
        logits_of(tg, model, text)
        torch.save(theirs.state_dict(), path)
        tg.load_state_dict(path, model)
        while text.shape[1] < STEPS:
            positions = tg.from_torch(torch.arange(done, text.shape[1]))
            result = logits_of(tg, model, text[:, done:], cache=cache, cache_steps=STEPS, positions=positions)
            ours, expected = tg.to_torch(result)[:, -1], theirs(text)[:, -1]
            done, worst = text.shape[1], max(worst, (ours - expected).abs().max().item())
            expect(ours.argmax(1).equal(expected.argmax(1)) and worst <= 1e-5, f"token {done} differs")
            text = torch.cat([text, ours.argmax(1, keepdim=True)], 1)
    finally:
        tg.model_free(cache)
        tg.model_free(model)
    return f"largest difference {worst:.1e}"
