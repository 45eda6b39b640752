"""`scaled_dot_product_attention` against PyTorch's, in float64."""

from functools import partial

import pytest
import torch
from hypothesis import strategies as st
from peers import assert_agree, assert_same, problems, randn, tensors
from torch.nn import functional as theirs

from gradine.torch import functional as ours


def agree(*inputs, **options):
    assert_agree(
        *(partial(each.scaled_dot_product_attention, **options) for each in (ours, theirs)), *inputs
    )


@pytest.mark.parametrize("mask", ["none", "causal", "bias", "boolean"])
@problems(15)
def test_attention(mask, data):
    draw = data.draw
    examples, heads = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    queries, keys = draw(st.integers(1, 30)), draw(st.integers(1, 70))
    key_size, value_size = (draw(st.sampled_from([1, 5, 16, 32])) for _ in range(2))
    shapes = (queries, key_size), (keys, key_size), (keys, value_size)
    inputs = [draw(tensors(examples, heads, *shape)) for shape in shapes]
    options = {"is_causal": mask == "causal", "scale": draw(st.sampled_from([None, 0.3]))}
    shape = [draw(st.sampled_from([n, 1])) for n in (examples, heads, queries, keys)]
    if mask == "bias":
        inputs.append(draw(tensors(*shape)))
    if mask == "boolean":
        options["attn_mask"] = draw(tensors(*shape)) > 0
    agree(*inputs, **options)


def test_heads_of_keys_may_be_shared():
    agree(randn(2, 6, 3, 4), randn(2, 2, 5, 4), randn(2, 3, 5, 7), enable_gqa=True)
    agree(randn(2, 6, 3, 4), randn(1, 6, 5, 4), randn(2, 1, 5, 7))


def test_the_heads_of_a_projection_are_joined_without_a_copy():
    q, k, v = randn(2, 5, 3, 4, 8).permute(2, 0, 3, 1, 4)
    assert ours.scaled_dot_product_attention(q, k, v).transpose(1, 2).is_contiguous()


def test_autocast_gives_pytorchs_type():
    inputs = [randn(2, 2, 3, 4).float() for _ in range(3)]
    with torch.autocast("cpu", torch.bfloat16):
        expected = theirs.scaled_dot_product_attention(*inputs)
        assert_same(ours.scaled_dot_product_attention(*inputs), expected, 2e-2)


def test_dropout_is_refused():
    with pytest.raises(NotImplementedError, match=r"dropout_p is 0\.1"):
        ours.scaled_dot_product_attention(*[randn(3, 4)] * 3, dropout_p=0.1)
