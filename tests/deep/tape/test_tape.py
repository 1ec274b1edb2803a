import copy
import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
import threadpoolctl
import torch
from torch import nn
from torch.nn import functional as F

import deep
from deep.learners.optimisers import Adam
from deep.tape.taping import MOST_PIECES, MOST_REPLAYS, Taped
from deep.training import start
from tests.support.runs import small, weights

LOSSES = {
    "squared": lambda y, g: F.mse_loss(y, torch.ones_like(y)),
    "huber": lambda y, g: F.smooth_l1_loss(y[:, 0], y[:, 1].detach() + 0.5),
    "score": lambda y, g: y.log_softmax(-1).gather(1, y.argmax(1, keepdim=True)).mean(),
    "clipped": lambda y, g: torch.minimum(y.exp() * 2, y.exp().clamp(0.8, 1.2)).sum(),
    "noisy": lambda y, g: (1 - torch.tanh(y + torch.randn(y.shape, generator=g)) ** 2).mean(),
    "unused draw": lambda y, g: (torch.rand(3, generator=g), y * torch.rand(3, generator=g))[1].sum(),
    "sampled": lambda y, g: y.gather(1, torch.multinomial(y.detach().softmax(1), 1, generator=g)).sum(),
    "several results": lambda y, g: y.max(1).values.mean() + y.min(0).values.sum() + y.std() / 3,
    "pieces": lambda y, g: torch.cat([F.softplus(y[:, 1:]), y[:, :1].abs()], 1).chunk(3, 1)[1].square().sum(),
    "literal changed in place": lambda y, g: (torch.tensor([1.0, 2.0, 3.0]).add_(1) * y).sum(),
    "zeros changed in place": lambda y, g: (torch.zeros(3).add_(y.detach()[0]) * y).sum(),
    "masks": lambda y, g: (torch.where(y > 0, y, 0.1 * y) * (y < 1).float()).sum(),
    "vector product": lambda y, g: (y[0] @ y.T).sum() + y[torch.arange(2), torch.tensor([2, 0])].sum(),
    "doubles": lambda y, g: (y.double() * 0.1).logsumexp(1).sum() + F.layer_norm(y, (3,))[0, 0],
}


def train(loss, enabled):
    generator = torch.Generator().manual_seed(0)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 3))
    optimiser = Adam(network.parameters(), 0.01, max_norm=0.5)

    def update(x):
        value = loss(network(x), generator)
        optimiser.apply(optimiser.gradient(value))
        return value

    step = Taped(update, enabled)
    losses = []
    for k in range(10):
        optimiser.set_lr(0.01 / (1 + k))
        losses.append(step(torch.randn(4, 5 + k % 2, generator=generator).T).item())
    return losses, optimiser.weights


@pytest.mark.parametrize("name", LOSSES)
def test_a_replay_is_eager_torch_to_rounding(name):
    torch.testing.assert_close(train(LOSSES[name], True), train(LOSSES[name], False), rtol=1e-5, atol=1e-6)


def test_the_function_is_no_longer_run_once_recorded():
    calls = []
    step = Taped(lambda x: (calls.append(1), x + 1)[1])
    assert [step(torch.tensor(k)).item() for k in range(5)] == [1, 2, 3, 4, 5]
    assert len(calls) == 1


@pytest.mark.parametrize("function", [lambda x: x * x.sum().item(), lambda x: x[x > 0], torch.nonzero])
def test_reading_values_is_refused_and_not_baked_in(function):
    with pytest.raises(RuntimeError, match="depends on a tensor's values"):
        Taped(function)(torch.ones(2))


def test_a_recording_that_fails_leaves_no_trace():
    count, generator = torch.zeros(()), torch.Generator().manual_seed(0)
    with pytest.raises(RuntimeError):
        Taped(lambda: count.add_(torch.rand((), generator=generator)).item())()
    assert count == 0
    assert torch.equal(generator.get_state(), torch.Generator().manual_seed(0).get_state())


def test_ever_changing_shapes_stay_right_and_hold_few_buffers():
    step = Taped(torch.sum)
    for size in range(1, 2 * MOST_REPLAYS):
        assert [step(torch.full((size,), float(k))).item() for k in range(3)] == [0, size, 2 * size]
        assert len(step._tapes) <= len(step._replays) <= MOST_REPLAYS


@pytest.mark.parametrize("rows", [1, 3, 4, 12, 14, 3 * MOST_PIECES + 7])
@pytest.mark.parametrize("enabled", [True, False])
def test_pieces_are_taken_in_turn(rows, enabled):
    state, x, expected = torch.zeros(()), torch.arange(float(rows)), 0
    Taped(lambda piece: state.mul_(0.5).add_(piece.sum()), enabled).in_pieces(3, [x])
    for first in range(0, rows, 3):
        expected = expected / 2 + sum(range(rows)[first : first + 3])
    assert state.item() == pytest.approx(expected)


def test_a_reshape_that_copies_is_replayed():
    step = Taped(lambda x: x.T.reshape(-1) + 1)
    with torch.inference_mode():  # Here a reshape reaches the recorder whole.
        step(torch.zeros(2, 2))
        assert step(torch.tensor([[0.0, 1], [2, 3]])).tolist() == [1, 3, 2, 4]


def test_an_operation_that_is_left_to_torch_keeps_its_buffer(capfd):
    step = Taped(lambda x: F.mse_loss(x, -x) + 1)
    assert [step(torch.full((1000,), float(k))).item() for k in range(3)] == [1, 5, 17]
    assert not capfd.readouterr().err


def test_a_replay_follows_memory_that_has_moved():
    weights = torch.ones(100)
    step = Taped(lambda: weights.add_(1).sum())
    assert step() == 200
    weights.share_memory_().add_(1)
    assert step() == 400
    assert weights.sum() == 400


def test_adam_matches_torch_optim():
    torch.manual_seed(0)
    ours = nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    optimiser, reference = (
        Adam(ours.parameters(), 0.1, max_norm=0.5),
        torch.optim.Adam(theirs.parameters(), 0.1),
    )
    for x in torch.randn(6, 4, 3, generator=torch.Generator().manual_seed(0)):
        optimiser.apply(optimiser.gradient(ours(x).square().sum()))
        reference.zero_grad()
        theirs(x).square().sum().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(optimiser.weights, nn.utils.parameters_to_vector(theirs.parameters()))


def test_adam_resumes_with_its_moments():
    weight = nn.Parameter(torch.zeros(1))
    before = Adam([weight], 0.1)
    before.apply(torch.ones(1))
    after = Adam([weight], 0.1)
    after.load_state_dict(before.state_dict())
    after.apply(-torch.ones(1))
    assert weight.item() == pytest.approx(-0.094737, abs=1e-6)


def test_training_does_not_import_the_compiler():
    program = (
        "import sys, torch; from deep.tape.taping import Taped; from deep.learners.optimisers import Adam;"
        "w = torch.nn.Parameter(torch.ones(2)); o = Adam([w], 0.1);"
        "step = Taped(lambda x: o.apply(o.gradient((w * x).sum())));"
        "[step(torch.ones(2)) for _ in range(3)]; sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_a_result_overwrites_an_input_only_entry_for_entry():
    def tangle(x):
        y = x + 1
        z = (y * y.T).exp()
        return ((z - z[0]).tanh() * 2).sum(0)

    step, x = Taped(tangle), torch.rand(20, 20, generator=torch.Generator().manual_seed(0))
    for k in 1, 0.5, 0.25:
        torch.testing.assert_close(step(x * k), tangle(x * k), rtol=1e-5, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_an_overflow_is_as_silent_as_in_torch():
    step = Taped(lambda x: (x @ x.T)[0] * x[:, 0] - x[:, 1] * x[:, 1])
    assert all(step(torch.full((64, 64), 1e30)).isnan().all() for _ in range(3))


def test_a_run_adds_no_threads_of_numpys_to_torchs():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threads()
        with start("sac", "Pendulum-v1", threads=2):
            assert threads() <= {1}
        assert threads() == before


@pytest.mark.parametrize(("name", "env"), [("ppo", "CartPole-v1"), ("sac", "Pendulum-v1")])
def test_without_the_tape_hooks_see_every_update_and_the_weights_are_the_same(name, env):
    agents, calls = {}, {True: [], False: []}
    for tape, seen in calls.items():
        with start(name, env, tape=tape, **small(name)) as run:
            run.agent.networks.actor.register_forward_hook(lambda *_, seen=seen: seen.append(1))
            list(run.advance(200))
        agents[tape] = run.agent
    assert len(calls[True]) < agents[False].updates < len(calls[False])
    np.testing.assert_allclose(*map(weights, agents.values()), atol=2e-5)


@pytest.mark.parametrize("processor_can", [True, False])
def test_bfloat16_rounds_large_products_only(processor_can, monkeypatch):
    monkeypatch.setattr("deep.tape.recording.has_bfloat16", lambda: processor_can)
    x, one = torch.full((256, 256), 1 + 2**-10), torch.eye(256)
    step = Taped(lambda x: (torch.addmm(x[0], x, one), x[:8] @ one), bfloat16=True)
    large, small = (result.unique().item() for result in step(x))
    assert (large, small) == (2 + 2 ** (-10 if processor_can else -9), 1 + 2**-10)


def test_training_in_bfloat16_stays_near_float32(monkeypatch):
    monkeypatch.setattr("deep.tape.recording.has_bfloat16", lambda: True)
    options = {"hidden": (256, 256), "rollout": 32, "n_envs": 8, "optimiser": "sgd", "lr": 0.01}
    before, exact, rounded = (
        weights(deep.train("a2c", "CartPole-v1", 256, **options | other))
        for other in ({"lr": 1e-30}, {}, {"bfloat16": True})
    )
    assert 0 < np.linalg.norm(rounded - exact) < 0.02 * np.linalg.norm(exact - before)
    with pytest.raises(ValueError, match="bfloat16=True would have no effect"):
        deep.train("a2c", "CartPole-v1", 256, bfloat16=True, tape=False)


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_finished_run_frees_its_buffers_at_once(name):
    gc.disable()
    try:
        with start(name, "CartPole-v1", **small(name)) as run:
            list(run.advance(60))
            steps = [weakref.ref(one) for one in vars(run.learner).values() if isinstance(one, Taped)]
        del run
        assert steps
        assert not any(step() for step in steps)
    finally:
        gc.enable()
