"""An accelerated model computes channels-last, and its code cannot tell."""

import copy
from dataclasses import dataclass

import pytest
import torch
from peers import assert_same, randn
from torch import nn
from torch.nn import functional as F

from gradine.torch import _launch, accelerate


class AfterConvolutions(nn.Module):
    def __init__(self, tail):
        super().__init__()
        self.first, self.second, self.tail = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1), tail

    def forward(self, x):
        return self.tail(self.second(self.first(x)) * 2)


def pair(tail):
    torch.manual_seed(0)
    theirs = AfterConvolutions(tail).double()
    accelerate(ours := copy.deepcopy(theirs))
    return ours, theirs


@pytest.mark.parametrize("channels_last", [True, False])
def test_kernels_get_channels_last_from_the_second_layer_on(channels_last, monkeypatch):
    formats, replay = [], _launch.Recipe.replay

    def spy(recipe, args):
        formats.append(args[0].is_contiguous(memory_format=torch.channels_last))
        return replay(recipe, args)

    monkeypatch.setattr(_launch.Recipe, "replay", spy)
    model = AfterConvolutions(nn.Sequential(nn.ReLU(inplace=True), nn.MaxPool2d(2)))
    accelerate(model, channels_last=channels_last)
    model(torch.ones(2, 3, 4, 4))
    assert formats == [False, channels_last, channels_last]


def write_through(alias):
    def tail(x):
        alias(x)[..., 1] = 7
        return x

    return tail


def write_behind_a_view(x):
    flat, other = x.view(2, -1), x.view(-1)
    x.mul_(3)
    other[5:].add_(1)
    return flat


def write_through_data(x):
    x.view(-1).data.clamp_(min=0)
    return x.detach()


def change_a_copy(copied):
    return lambda x: copied(x).mul_(2).sum() + x


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, dy):
        return (2 * ctx.saved_tensors[0].view(-1) * dy.view(-1)).view_as(dy)


TAILS = {
    "view": lambda x: x.view(2, -1),
    "view_as": lambda x: x.view_as(torch.empty(8, 30)),
    "view of a slice": lambda x: x[1].view(-1),
    "view of a concatenation": lambda x: torch.cat([x, x.relu()], 1).view(2, -1),
    "view of tokens": lambda x: (x.flatten(2) + 1).view(8, -1),
    "write through view": write_through(lambda x: x.view(2, -1)),
    "write through flatten": write_through(lambda x: x.flatten(1)),
    "write through reshape of a slice": write_through(lambda x: x[1].reshape(-1)),
    "write through contiguous": write_through(lambda x: x.contiguous()),
    "write through as_strided": write_through(lambda x: x.as_strided((4, 9), (30, 2))),
    "write behind a view": write_behind_a_view,
    "write through data": write_through_data,
    "contiguous of a permutation": change_a_copy(lambda x: x.permute(0, 2, 3, 1).contiguous()),
    "reshape of a permutation": change_a_copy(lambda x: x.permute(0, 2, 3, 1).reshape(-1, 4)),
    "contiguous of a transpose": change_a_copy(lambda x: x.mT.contiguous()),
    "as_strided": lambda x: x.as_strided((2, 4, 3), (x.stride(0), 30, 7)) * x.is_contiguous(),
    "as_strided beside a view": lambda x: x[0, 0, 0] + x.as_strided((6,), (7,)),
    "dropout": lambda x: F.dropout(x, 0.5),
    "dropout in place": lambda x: (F.dropout(x, 0.5, inplace=True), x)[1],
    "noise": lambda x: x * torch.randn_like(x),
    "custom function": Square.apply,
    "result": lambda x: x,
    "slice as result": lambda x: x[:1],
}


@pytest.mark.parametrize("name", TAILS)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_code_that_depends_on_the_format_means_the_same(name, mode):
    def run(model):
        torch.manual_seed(1)
        x = randn(2, 3, 5, 6).requires_grad_()
        with mode():
            y = model(x)
        gradients = torch.autograd.grad(y.square().sum(), x) if y.requires_grad else ()
        return [each.view(-1) for each in (y, *gradients)]

    assert_same(*map(run, pair(TAILS[name])))


def test_a_view_that_cannot_be_is_still_refused():
    with pytest.raises(RuntimeError, match="invalid for input of size"):
        pair(lambda x: x.view(7, -1))[0](randn(2, 3, 5, 6))


def test_channels_last_that_the_user_chose_stays():
    x = randn(2, 3, 5, 6).to(memory_format=torch.channels_last)
    ours, theirs = pair(change_a_copy(torch.Tensor.contiguous))
    torch.testing.assert_close(ours(x), theirs(x), check_stride=True)


@dataclass(frozen=True)
class Features:
    levels: dict


def test_tensors_leave_contiguous_by_every_way():
    class Noting(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(3, 4, 1)

        def forward(self, batch):
            self.noted = self.conv(batch["x"])
            batch["y"] = self.noted + 1
            return Features({"p3": [self.noted * 2]})

    accelerate(model := Noting())
    result = model(batch := {"x": torch.ones(2, 3, 4, 4)})
    assert all(y.is_contiguous() for y in (model.noted, batch["y"], result.levels["p3"][0]))


def test_the_gradient_of_an_input_with_a_shortcut_is_contiguous():
    class Block(nn.Conv2d):
        def forward(self, x):
            return super().forward(super().forward(x) + x)

    accelerate(model := Block(3, 3, 1))
    x = torch.ones(2, 3, 4, 4, requires_grad=True)
    for _ in range(2):
        assert torch.autograd.grad(model(x).sum(), x)[0].is_contiguous()


@pytest.mark.parametrize("part", ["", "first", "second", "tail"])
def test_hooks_see_contiguous_tensors_also_later(part):
    def observed(model):
        seen, module = [], model.get_submodule(part)

        def after(_, inputs, output):
            seen.extend([inputs[0], output, output.view(2, -1)])
            output.register_hook(lambda gradient: seen.append(gradient.view(2, -1)))

        module.register_forward_hook(after)
        module.register_full_backward_hook(lambda _, dx, dy: seen.extend([*dx, *dy]))
        model(randn(2, 3, 5, 6).requires_grad_()).square().sum().backward()
        return [x.view(-1) for x in seen]

    assert_same(*map(observed, pair(nn.BatchNorm2d(4))))


def test_a_hook_gets_the_very_tensor_that_a_shortcut_reads_too():
    class Shortcut(nn.Module):
        def forward(self, x):
            return self.branch(x) + x

    def gradient(model):
        seen = []
        model.tail.branch.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
        return torch.autograd.grad(model(randn(2, 3, 5, 6)).square().sum(), seen)

    tail = Shortcut()
    tail.branch = nn.Conv2d(4, 4, 1)
    assert_same(*map(gradient, pair(tail)))
