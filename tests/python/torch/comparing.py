"""The helpers of peers.py that need only PyTorch, as the GPU bundle's tests must."""

import torch


def randn(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return torch.randn(shape, dtype=torch.float64, generator=generator)


def results_and_gradients(function, arguments, options):
    """Differentiates the first result for every floating tensor in `arguments`."""
    leaves = [None if a is None else a.detach().requires_grad_() for a in arguments]
    results = function(*leaves, **options)
    results = results if isinstance(results, tuple) else (results,)
    dy = randn(*results[0].shape, seed=100).to(results[0])
    return results, torch.autograd.grad(results[0], [a for a in leaves if a is not None], dy)


def assert_same(actual, expected, tolerance=1e-11):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
