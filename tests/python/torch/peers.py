"""Draws problems, and compares our functions with PyTorch's and torchvision's."""

import pytest
import torch
from comparing import assert_same, randn, results_and_gradients
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.profiler import ProfilerActivity, profile

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def problems(count):
    """Runs a test on `count` seeded problems, which it draws from its argument `data`."""
    seeded = settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seeded(given(data=st.data())(test))


def faulty_in_old_peers(what):
    """Skips a comparison beside the oldest PyTorch and torchvision that are supported."""
    return pytest.mark.skipif(torch.__version__ < "2.9", reason=f"the peer is faulty for {what}")


@st.composite
def tensors(draw, *shape):
    """In float64: contiguous, channels-last, or with gaps."""
    layout = draw(st.sampled_from(["contiguous", "channels_last", "gaps"]))
    seed = draw(st.integers(0, 99))
    if layout == "gaps":
        return randn(*shape[:-1], 2 * shape[-1], seed=seed)[..., ::2]
    tensor = randn(*shape, seed=seed)
    if layout == "channels_last" and len(shape) in CHANNELS_LAST:
        return tensor.to(memory_format=CHANNELS_LAST[len(shape)])
    return tensor


def lists(axes, low, high):
    return st.lists(st.integers(low, high), min_size=axes, max_size=axes)


def ints(axes, low, high):
    """An option in any of PyTorch's forms."""
    return st.integers(low, high) | lists(axes, low, high) | lists(axes, low, high).map(tuple)


@st.composite
def images(draw, axes, channels=None, smallest=1):
    """[N, C, spatial], or [C, spatial]."""
    batch = draw(st.sampled_from([(2,), (1,), (3,), ()]))
    channels = channels or draw(st.sampled_from([3, 1, 9, 20]))
    extents = draw(lists(axes, smallest, smallest + (14, 9, 4)[axes - 1]))
    return draw(tensors(*batch, channels, *extents))


def assert_agree(ours, theirs, *arguments, **options):
    """The same values and gradients, or an error from both."""
    contiguous = [None if a is None else a.contiguous() for a in arguments]
    try:
        expected = results_and_gradients(theirs, contiguous, options)
    except RuntimeError as refusal:
        try:
            ours(*arguments, **options)
        except ValueError:
            return
        raise AssertionError("we take what the peer refuses") from refusal
    assert_same(results_and_gradients(ours, arguments, options), expected)


def profiled(work):
    """The names of the operators that `work` calls."""
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        work()
    return {event.name() for event in profiler.profiler.kineto_results.events()}


def peer_kernels(names):
    """Those of the names that are PyTorch's or torchvision's versions of our operators."""
    words = "conv", "pool", "batch_norm", "upsample", "grid_sampler", "permute_copy", "roi_", "nms"
    theirs = [name for name in names if name.startswith(("aten::", "torchvision::"))]
    return {name for name in theirs if any(word in name for word in words)}
