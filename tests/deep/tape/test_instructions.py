"""Each compiled operation against torch's own, in float64, on many shapes and layouts."""

import os
import subprocess
import sys

import pytest
import torch
from torch.nn import functional as F

from deep.tape import lowering
from deep.tape.calls import Operation
from deep.tape.replays import Tape
from deep.tape.taping import Taped

aten = torch.ops.aten
SHAPES = [(1, 1), (1, 70), (37, 1), (33, 3), (5, 64), (19, 131)]
LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T.clone(memory_format=torch.contiguous_format).T,
    "strided": lambda x: torch.cat([x[..., None], -x[..., None]], -1)[..., 0],
    "part of a row": lambda x: torch.cat([-x, x], 1)[:, x.shape[1] :],
}
FORMULAS = {
    "arithmetic": lambda a, b: (
        torch.sub(torch.add(a, b[0], alpha=3) * b[:, :1], -a / 3, alpha=2) / (b * b + 1)
    ),
    "addcmul": lambda a, b: torch.addcmul(a, a, b, value=-0.5).addcmul_(b, b[0], value=2).addcmul_(a, a),
    "clamps": lambda a, b: a.clamp(-0.3, 0.4) + b.relu() + F.hardtanh(a) + b.clamp_min(0.2) + a.clamp(max=0),
    "choices": lambda a, b: torch.where(a < b, a, b[0]) + torch.where(a[:, :1] <= 0.1, b, a),
    "exponentials": lambda a, b: a.exp().log1p() + b.expm1() + (a * a).sqrt() + (b * b + 1).log() + a.tanh(),
    "softplus": lambda a, b: F.softplus(a * 20, beta=2) + aten.softplus_backward(b, a * 20, 2, 20),
    "slopes": lambda a, b: aten.tanh_backward(a, b) + aten.threshold_backward(a, b, 0),
    "hardtanh's slope": lambda a, b: aten.hardtanh_backward(a, b, -0.5, 0.2),
    "squared error's slope": lambda a, b: aten.mse_loss_backward(a[0, 0], a, b, 1),
    "softmax": lambda a, b: a.softmax(1) + b.log_softmax(0) + (a * 50).log_softmax(-1) / 50,
    "softmax's slope": lambda a, b: aten._log_softmax_backward_data(a, b.log_softmax(1), 1, a.dtype),
    "sums": lambda a, b: a.sum(0) + b.sum(1, keepdim=True) + a.sum() + b.mean() + a[0].dot(b[-1]),
    "greatest": lambda a, b: a.amax(0) + b.amax(-1, keepdim=True),
    "gather": lambda a, b: a.gather(0, b.argmax(0, keepdim=True)) + a.gather(1, b.argmax(1)[:, None]),
    "scatter": lambda a, b: a.scatter_add(1, b.argmax(1)[:, None].expand(-1, b.shape[1]), b),
    "slices": lambda a, b: a.index_select(1, b.argmax(1)).sum(0)[:, None] + a.index_select(0, b.argmax(0))[0],
    "added slices": lambda a, b: a.index_add(0, b.argmax(0)[:1].expand(len(b)), b),
    "in place": lambda a, b: a.clone().lerp_(b, 0.3).neg_().mul_(a) + a.clone().lerp_(b, 1).copy_(b[0]),
    "renorm": lambda a, b: torch.renorm(a[:1], 2, 0, 0.5) + torch.renorm(b[:1], 2, 0, 500),
    "joined": lambda a, b: torch.cat([torch.cat([a, b], 0), torch.cat([b, a], -2)], 1),
    "products": lambda a, b: torch.addmm(a[:, 0], a, b.T).sum() / 99 + torch.addmm(a[:1].T, a.T, b),
}


def replayed(function, *tensors):
    """Its result, once it is known that torch has no part in that. The recording is of other numbers."""
    step = Taped(function)
    step(*map(torch.ones_like, tensors))
    assert not [one.func for tape in step._tapes.values() for one in tape.steps if isinstance(one, Operation)]
    return step(*tensors)


def normal(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


@pytest.mark.parametrize("name", FORMULAS)
def test_an_operation_agrees_with_torch(name):
    for shape in SHAPES:

        def in_layouts(a, b):
            layouts = list(LAYOUTS.values())
            pairs = zip(layouts + layouts[:1], layouts[1:] + layouts[:1] * 2, strict=True)
            return [FORMULAS[name](first(a), second(b)) for first, second in pairs]

        a, b = normal(shape, shape)
        expected = [part.float() for part in in_layouts(a.double(), b.double())]
        torch.testing.assert_close(replayed(in_layouts, a, b), expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "shape", [(9, 64, 1), (64, 70, 3), (3, 40, 17), (6, 1, 300), (30, 90, 100), (5, 4, 3)]
)
def test_a_product_is_right(shape, layout):
    def products(a, b, bias):
        a, b = LAYOUTS[layout](a), LAYOUTS[layout](b)
        return a @ b, torch.addmm(bias, a, b)

    tensors = normal(shape[:2], shape[1:], shape[2:])
    expected = tuple(part.float() for part in products(*(tensor.double() for tensor in tensors)))
    torch.testing.assert_close(replayed(products, *tensors), expected, rtol=0, atol=2e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_product_is_left_to_torch_and_is_right(layout, monkeypatch):
    monkeypatch.setattr(lowering, "LARGE", 30 * 90 * 100)
    monkeypatch.setattr(lowering, "WORTH_THREADS", 30 * 90 * 100)

    def product(a, b, bias):
        return torch.addmm(bias, LAYOUTS[layout](a), LAYOUTS[layout](b))

    tensors = normal((30, 90), (90, 100), (100,))
    assert any(isinstance(step, Operation) for step in Tape(product, tensors).steps)
    torch.testing.assert_close(Taped(product)(*tensors), product(*tensors), rtol=0, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"stride": (2, 3)}, {"padding": 1}, {"dilation": 2}])
def test_a_convolution_and_its_gradients_are_right(options):
    def convolved(*tensors):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        y = F.conv2d(*leaves, **options).relu_()
        return y, *torch.autograd.grad(y.square().mean(), leaves)

    tensors = normal((3, 2, 7, 9), (20, 2, 2, 3), (20,))
    expected = tuple(part.float() for part in convolved(*(tensor.double() for tensor in tensors)))
    torch.testing.assert_close(Taped(convolved)(*tensors), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("function", [torch.exp, torch.expm1, torch.tanh, torch.sqrt, torch.log, torch.log1p])
def test_a_function_is_within_three_roundings_over_its_range(function):
    sizes = torch.cat([torch.logspace(-30, 0, 5000), torch.linspace(0, 87, 50_000)])
    x = torch.cat([sizes, -sizes, torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30, -1e30, 89, -200])])
    expected = function(x.double()).float()
    found = replayed(lambda x: torch.cat([function(part) for part in x.split(lowering.MANY_SINGLY - 1)]), x)
    torch.testing.assert_close(found, expected, rtol=3 * 2**-23, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", ["clamps", "choices", "slopes", "greatest", "gather", "sums", "products"])
def test_nan_and_infinity_spread_as_in_torch(name):
    a, b = normal((7, 70), (7, 70))
    a[1, 3], a[2, 66], b[4, 5], b[6, 69] = torch.nan, torch.inf, torch.nan, -torch.inf
    torch.testing.assert_close(replayed(FORMULAS[name], a, b), FORMULAS[name](a, b), equal_nan=True)


def test_whole_numbers_are_copied_exactly():
    numbers = torch.tensor([[0, -1, 2**62 + 1], [0x7F800001, 0xFFA00000 << 8, 2**24 + 1]])
    for part in numbers, numbers[:, 1], numbers[1, 0]:
        assert torch.equal(replayed(torch.clone, part), part)


def test_a_short_row_is_not_written_past_its_end():
    memory = torch.zeros(6, 100)
    replayed(lambda x: (memory[:3, 10:27].add_(x), memory[3:, 10:27].copy_(x.T.clone().T)), torch.ones(3, 17))
    assert memory.count_nonzero() == memory[:, 10:27].count_nonzero() == 6 * 17


@pytest.mark.parametrize("index", [-1, 3, 2**40])
@pytest.mark.parametrize(
    "function", [lambda x, i: x.index_select(0, i), lambda x, i: x.index_add(0, i, x[:1])]
)
def test_an_index_out_of_range_is_refused(function, index):
    with pytest.raises(IndexError, match="out of range"):
        replayed(function, torch.ones(3), torch.tensor([index]))


def test_a_processor_with_narrower_vectors_gets_the_same(tmp_path):
    program = (
        "from tests.deep.tape.test_instructions import *; from deep.tape.vectors import WIDE;"
        "assert WIDE == 16;"
        "test_a_function_is_within_three_roundings_over_its_range(torch.tanh);"
        "test_a_product_is_right((30, 90, 100), 'plain'); test_a_product_is_right((64, 70, 3), 'plain')"
    )
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | plain, check=True)


def test_a_scaled_product_with_a_mask_keeps_its_scale():
    def function(a, b):
        return torch.addcmul(a, b, a < 0, value=-3)

    tensors = normal((5, 20), (5, 20))
    torch.testing.assert_close(Taped(function)(*tensors), function(*tensors))


def test_the_first_of_the_greatest_is_found_anywhere_in_a_long_row():
    ties = torch.ones(70, 70).triu()
    x = torch.cat([ties, ties.where(ties == 0, torch.nan), torch.full((1, 70), -torch.inf)])
    assert replayed(lambda x: x.argmax(1), x).tolist() == [*range(70), *range(70), 0]


LARGE_WORK = {
    "mm": (lambda x: x[:1] @ x.T, (512, 512)),
    "log": (lambda x: (x * x).log(), (8, 4096)),
    "index_select": (lambda x: x.index_select(0, x.argmax(1)), (256, 256)),
    "_log_softmax": (lambda x: x.log_softmax(1), (520, 2048)),
}


@pytest.mark.parametrize("name", LARGE_WORK)
def test_what_torch_does_quicker_or_in_less_memory_is_left_to_it(name):
    function, shape = LARGE_WORK[name]
    (x,) = normal(shape)
    assert [step.name for step in Tape(function, [x]).steps if isinstance(step, Operation)] == [name]
    torch.testing.assert_close(Taped(function)(x), function(x), rtol=1e-5, atol=1e-4)
