"""Random programs of views, arithmetic and changes in place, replayed and run by torch."""

import random
from contextlib import suppress
from functools import partial

import pytest
import torch
from torch.nn import functional as F

from deep.tape import lowering
from deep.tape.taping import Taped

aten = torch.ops.aten
SIZES, LENGTH, MOST_ENTRIES = (1, 2, 3, 5, 16, 17, 65), 25, 20_000


def places(x, axis):
    """Indices along that axis, some of them repeated."""
    return torch.arange(x.shape[axis]).square() % x.shape[axis]


# `y` has the shape of `x`, often by broadcasting.
OPERATIONS = [
    lambda x, y, axis: x.transpose(axis, -1),
    lambda x, y, axis: x[..., ::2],
    lambda x, y, axis: x.narrow(axis, x.shape[axis] // 2, (x.shape[axis] + 1) // 2),
    lambda x, y, axis: x.select(axis, -1),
    lambda x, y, axis: x.reshape(-1),
    lambda x, y, axis: y.clone(),
    lambda x, y, axis: torch.stack([x, y], axis),
    lambda x, y, axis: torch.cat([x, y], axis),
    lambda x, y, axis: torch.sub(y, x, alpha=0.3),
    lambda x, y, axis: x / (y * y + 1),
    lambda x, y, axis: torch.addcmul(y, x, y, value=-0.5),
    lambda x, y, axis: torch.addcmul(y, x, y < 0.123, value=2),
    lambda x, y, axis: torch.where(y <= 0.123, x, y),
    lambda x, y, axis: x.clamp(-1, 0.5).exp(),
    lambda x, y, axis: (x * x).log1p().tanh(),
    lambda x, y, axis: F.softplus(x, 2),
    lambda x, y, axis: aten.tanh_backward(y, x),
    lambda x, y, axis: aten.hardtanh_backward(y, x, -0.51, 0.21),
    lambda x, y, axis: x @ y.mT / x.shape[-1],
    lambda x, y, axis: torch.addmm(y[0], x.T, y) / len(x),
    lambda x, y, axis: y.sum(axis, keepdim=True) / y.shape[axis],
    lambda x, y, axis: x.amax(axis) + y.mean(),
    lambda x, y, axis: x.log_softmax(axis),
    lambda x, y, axis: x.gather(axis, x.argmax(axis, keepdim=True)),
    lambda x, y, axis: y.index_select(axis, places(x, axis)),
    lambda x, y, axis: x.index_add(axis, places(x, axis), y),
    lambda x, y, axis: torch.zeros_like(x),
]
IN_PLACE = [
    lambda x, y, axis: x.add_(y.clone(), alpha=-2),
    lambda x, y, axis: x.mul_(y.tanh()),
    lambda x, y, axis: x.copy_(y.clone()),
    lambda x, y, axis: x.lerp_(y.clone(), 0.3),
]


def step(seed, values, arguments):
    """One more value. It raises if the operation does not suit the operands."""
    choose = random.Random(seed).choice
    operation, x = choose(OPERATIONS + IN_PLACE), choose(values)
    if operation in IN_PLACE and (0 in x.stride() or x.untyped_storage().data_ptr() in arguments):
        raise RuntimeError
    y = choose(
        [y for y in values if all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1], strict=False))]
    )
    result = operation(x, y.expand_as(x), choose([0, -1, x.ndim // 2]))
    if result.numel() > MOST_ENTRIES:
        raise RuntimeError
    return result


def program(seed, state, *arguments):
    values, fixed = [state, *arguments], {one.untyped_storage().data_ptr() for one in arguments}
    for number in range(LENGTH):
        with suppress(RuntimeError, IndexError):
            values.append(step(seed * LENGTH + number, values, fixed))
    assert len(values) > 1 + len(arguments) + LENGTH // 3  # An error in every step would pass unseen.
    return values[-1], *random.Random(seed).sample(values, 2)


@pytest.mark.filterwarnings("ignore:The use of `x.T`", "ignore:Tensor.m?T is deprecated")
@pytest.mark.parametrize("large", [lowering.LARGE, 300])  # With the second, torch does some of the steps.
def test_a_random_program_is_replayed_as_torch_runs_it(large, monkeypatch):
    monkeypatch.setattr(lowering, "LARGE", large)
    for seed in range(large, large + 50):
        generator = torch.Generator().manual_seed(seed)
        rows, columns = random.Random(seed).choices(SIZES, k=2)
        shapes = (rows, columns), (columns, rows), (columns,), (rows, 1), (), (2, rows, columns)
        own = torch.randn(rows, columns, generator=generator)
        replayed = Taped(partial(program, seed, twin := own.clone()))
        for _ in range(2):
            arguments = [torch.randn(shape, generator=generator) for shape in shapes]
            found, expected = (*replayed(*arguments), twin), (*program(seed, own, *arguments), own)
            torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
