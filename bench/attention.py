"""Attention beside PyTorch's: forward plus backward, with all gradients."""

from collections.abc import Iterator
from functools import partial

import torch
from race import Race, both_passes, compare, take_turns
from torch.nn import functional as theirs

from gradine.torch import functional

TOLERANCE = 2e-5
BUDGET = 0.5

# Examples, heads, tokens and features; whether a trained bias is added; whether it is causal.
PROBLEMS: dict[str, tuple[tuple[int, int, int, int], bool, bool]] = {
    "Windows": ((512, 3, 49, 32), False, False),
    "Swin, with its bias": ((32, 12, 49, 32), True, False),
    "ViT-S": ((8, 6, 197, 64), False, False),
    "BEiT, with its bias": ((8, 12, 197, 64), True, False),
    "ViT-B at 512 x 512": ((2, 12, 1024, 64), False, False),
    "DETR's encoder": ((2, 8, 1024, 32), False, False),
    "A causal decoder": ((2, 8, 1024, 64), False, True),
}


def races(peak_flops: float) -> Iterator[Race]:
    for name, (shape, has_bias, is_causal) in PROBLEMS.items():
        examples, heads, tokens, features = shape
        # As a projection leaves them, with the heads of a token side by side.
        *inputs, dy = (
            torch.randn(examples, tokens, heads, features).transpose(1, 2) for _ in range(4)
        )
        if has_bias:
            inputs.append(torch.randn(1, heads, tokens, tokens))
        ours, peer = (
            both_passes(
                partial(module.scaled_dot_product_attention, is_causal=is_causal), inputs, dy
            )
            for module in (functional, theirs)
        )
        error = compare(name, ours, peer, TOLERANCE)
        own, other = take_turns([ours, peer], BUDGET)
        limit = 14 * dy.numel() * tokens / (2 if is_causal else 1) / peak_flops
        yield Race("tokens", f"{name}, {list(shape)}", "both", own, other, limit, difference=error)
