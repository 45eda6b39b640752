"""What needs a process of its own: imports, forks and exits."""

import subprocess
import sys

import pytest

CONVOLVE = """
import numpy as np, gradine as gr
X, W = np.ones((4, 16, 34, 34), "f4"), np.ones((16, 16, 3, 3), "f4")
def convolve():
    with gr.scope(threads=2):
        return float(gr.ops.conv(X, W).mean())
"""


def run(*parts):
    """The words that a program prints. A hang is a failure."""
    command = [sys.executable, "-c", "\n".join(parts)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_only_numpy_is_imported():
    assert run("import gradine, sys; print({'torch', 'onnx'} & set(sys.modules))") == ["set()"]


@pytest.mark.parametrize("order", ["gradine, onnx, torch", "torch, onnx, gradine"])
def test_either_import_order_shares_pytorchs_openmp(order):
    check = """
import os
graph = onnx.helper.make_graph([], "empty", [], [])
onnx.checker.check_model(onnx.helper.make_model(graph))
torch.set_num_threads(2)
torch.ones(2**20).exp()
threads = len(os.listdir("/proc/self/task"))
print(round(convolve()), len(os.listdir("/proc/self/task")) - threads)
(runtime,) = {line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}
print(runtime.startswith(os.path.realpath(os.path.dirname(torch.__file__))))
"""
    assert run(f"import {order}", CONVOLVE, check) == ["144", "0", "True"]


def test_pytorchs_threads_take_over_once_it_is_imported():
    switch = """
import os
def started_by(action):
    threads = len(os.listdir("/proc/self/task"))
    action()
    return len(os.listdir("/proc/self/task")) - threads
print(started_by(convolve))
import torch
torch.set_num_threads(2)
print(started_by(convolve), started_by(lambda: torch.ones(2**20).exp()))
"""
    assert run(CONVOLVE, switch) == ["1", "1", "0"]


def test_a_forked_child_exits_without_its_parents_workers():
    fork = """
import os, signal
convolve()
if os.fork() == 0:
    signal.alarm(60)
    raise SystemExit(round(convolve()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run(CONVOLVE, fork) == ["144"]


def test_forked_data_loader_workers():
    load = """
import torch
convolve()
torch.ones(2**20).exp()
loader = torch.utils.data.DataLoader(
    range(3), num_workers=2, collate_fn=lambda _: convolve(), multiprocessing_context="fork",
    timeout=60)
print(*map(round, loader))
"""
    assert run(CONVOLVE, load) == ["144"] * 3


def test_forks_and_an_exit_while_a_daemon_thread_evaluates():
    fork = """
import os, signal, threading
x = gr.parameter(X)
y = gr.mean(gr.conv(x, W))
def evaluate():
    x.write(X)
    return round(float(y))
def spin():
    while True:
        evaluate()
threading.Thread(target=spin, daemon=True).start()
for _ in range(10):
    evaluate()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(evaluate())
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run(CONVOLVE, fork) == ["144"] * 10


def test_calls_do_not_grow_the_process():
    repeat = """
def resident_after(calls):
    for _ in range(calls):
        x = np.ones((1, 2, 8, 8))
        gr.ops.conv(x, x)
        leaf = gr.input(x.shape)
        leaf.bind(x)
        gr.relu(leaf).read()
    return int(open("/proc/self/statm").read().split()[1])
warm = resident_after(500)
print(resident_after(10_000) - warm)
"""
    (pages,) = run(CONVOLVE, repeat)
    assert int(pages) < 100
