"""Memory, threads, forks and imports."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from peers import assert_same, randn, results_and_gradients
from samples import SAMPLES, sample

from gradine import _core
from gradine.torch import _launch, accelerate
from gradine.torch import functional as F


def resident_megabytes():
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def run_python(source):
    subprocess.run([sys.executable, "-c", source], check=True, timeout=300)


def test_ten_thousand_calls_do_not_grow_the_process():
    samples = [sample(name) for name in SAMPLES]

    def calls(count):
        for i in range(count):
            function, leaves = samples[i % len(samples)]
            function(*leaves).sum().backward()

    calls(1000)
    before = resident_megabytes()
    calls(10_000)
    assert resident_megabytes() - before < 1


def test_memory_stays_bounded_with_a_new_size_at_every_step():
    nn = torch.nn
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Upsample(scale_factor=2)
    model = nn.Sequential(*layers, nn.Conv2d(8, 8, 3, groups=8))
    accelerate(model)
    sizes = [(height, width) for width in range(48, 16, -1) for height in range(48, 24, -1)]

    def train(sizes):
        for size in sizes:
            model(torch.ones(1, 3, *size)).sum().backward()

    train(sizes[:300])
    assert _launch._slots.cache_info().currsize == _launch.MOST_RECIPES
    before = resident_megabytes()
    train(sizes[300:])
    assert resident_megabytes() - before < 4


def test_a_call_does_not_take_the_place_of_one_that_differs():
    x, other = randn(1, 1, 4, 4), randn(1, 1, 4, 4, seed=1)
    for weight in x, other, other.transpose(2, 3), other:
        assert_same(F.conv2d(x, weight), torch.conv2d(x, weight))
    # The negation of a conjugate's imaginary part is only a flag on the tensor.
    parts = torch.complex(x, other)
    for weight in parts.imag, parts.conj().imag:
        assert_same(F.conv2d(x, weight), torch.conv2d(x, weight))
    with torch.autocast("cpu"):
        F.conv2d(x.float(), x.float())
    assert F.conv2d(x.float(), x.float()).dtype == torch.float32
    with torch.autocast("cpu"):
        assert F.conv2d(x.float(), x.float()).dtype == torch.bfloat16
    with torch.inference_mode():
        assert_same(F.conv2d(x + 0, other), torch.conv2d(x, other))


def test_a_cuda_call_takes_its_stream_and_scratch_from_pytorch(monkeypatch):
    class OnCuda(torch.Tensor):
        is_cuda = True

    runs = []

    class CpuPlan:
        def __init__(self, *arguments):
            self.plan, self.stream = _core.Plan(*arguments[:-1]), arguments[-1]
            self.scratch_bytes = self.plan.scratch_bytes

        def run_at(self, inputs, outputs, scratch):
            runs.append(self.stream)
            self.plan.run_at(inputs, outputs, scratch)

    def body(run, x, w):
        y = x.new_empty(1, 2, 2, 2)
        run("conv", (x, w), (y,))
        return y

    stream = SimpleNamespace()
    monkeypatch.setattr(_launch, "Plan", CpuPlan)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    x, w = randn(1, 2, 4, 4), randn(2, 2, 3, 3)
    for handle in 7, 8, 7:
        stream.cuda_stream = handle
        assert_same(_launch.launch(body, 2, x.as_subclass(OnCuda), w), torch.conv2d(x, w))
    assert runs == [7, 8, 7]


def large_problem(seed):
    x, w = randn(4, 16, 24, 24, seed=seed).float(), randn(16, 16, 3, 3).float()

    def network(x, w):
        return F.max_pool2d(F.batch_norm(F.conv2d(x, w), None, None, training=True), 3, 2)

    return results_and_gradients(network, [x, w], {})


def test_python_threads_get_the_same_bits():
    expected = [large_problem(seed) for seed in range(4)]
    _launch._slots.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(large_problem, [0, 1, 2, 3] * 10)), expected * 10, 0)


def test_every_thread_count_gives_the_same_bits(request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    expected = large_problem(0)
    for count in 1, 3:
        torch.set_num_threads(count)
        assert_same(large_problem(0), expected, 0)


@pytest.mark.parametrize("first", ["gradine", "torch"])
def test_pytorchs_threads_serve_us_and_a_forked_worker_does_not_hang(first):
    run_python(f"""
import os, re, sys
import {first}
assert "gradine.torch" not in sys.modules and ({first!r} == "torch" or "torch" not in sys.modules)
import torch
from gradine.torch import functional as F
assert "torchvision" not in sys.modules

def threads():
    return len(os.listdir("/proc/self/task"))

x, w = torch.randn(4, 16, 40, 40), torch.randn(16, 16, 3, 3)
torch.set_num_threads(1)
idle = threads()
expected = F.conv2d(x, w)
assert threads() == idle
torch.set_num_threads(3)
F.conv2d(x, w)
assert threads() >= idle + 2
team = threads()
torch.ones(1 << 20).exp()
assert threads() == team
runtimes = set(re.findall("/.*/lib[gi]?omp.*", open("/proc/self/maps").read()))
assert len(runtimes) == 1 and "gomp" in runtimes.pop()

def convolve(_):
    torch.set_num_threads(3)
    return F.conv2d(x, w).numpy()

loader = torch.utils.data.DataLoader(
    range(4), collate_fn=convolve, num_workers=2, multiprocessing_context="fork", timeout=120
)
assert [(y == expected.numpy()).all() for y in loader] == [True] * 4
""")
