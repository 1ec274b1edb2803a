"""A user's network must give each row a result of its own, and the same one every time."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import deep
from deep.envs.global_generators import global_state
from deep.networks.perceptrons import UsersNetwork, users_network
from tests.support.runs import blank_curves, same_weights  # noqa: F401

WIDTH = 8
BATCH, SECOND_CALL = "rest of the batch", "second call"


class Around(nn.Module):
    """`mix(self, hidden)` between two layers. With `gated`, it has no effect until a weight has moved."""

    def __init__(self, mix, gated, inputs, outputs):
        super().__init__()
        self.mix, self.calls, self.memory = mix, 0, None
        self.first, self.last = nn.Linear(inputs, WIDTH), nn.Linear(WIDTH, outputs)
        self.gate = nn.Parameter(torch.tensor(0.0 if gated else 1.0))
        self.lstm, self.attention = (
            nn.LSTM(WIDTH, WIDTH),
            nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True),
        )
        self.norm, self.drop = nn.BatchNorm1d(WIDTH), nn.Dropout()

    def forward(self, x):
        self.calls += 1
        hidden = self.first(x)
        return self.last(hidden + self.gate * self.mix(self, hidden))


def remember(self, hidden):
    before, self.memory = self.memory, hidden.detach().mean()
    return hidden + (0 if before is None else before) + self.calls % 2


FAULTY = {
    "lstm": (lambda self, h: self.lstm(h)[0], BATCH),
    "attention": (lambda self, h: self.attention(h), BATCH),
    "batch mean": (lambda self, h: h - h.mean(0), BATCH),
    "batch statistics": (lambda self, h: functional.batch_norm(h, None, None, training=True), BATCH),
    "softmax over rows": (lambda self, h: h.softmax(0), BATCH),
    "position": (lambda self, h: torch.arange(len(h))[:, None].sin() * h, BATCH),
    "batch size": (lambda self, h: h / len(h), BATCH),
    "later rows": (lambda self, h: h.flip(0).cummax(0)[0].flip(0), BATCH),
    "dropout": (lambda self, h: functional.dropout(h, 0.1), SECOND_CALL),
    "dropout with gradients": (
        lambda self, h: functional.dropout(h, 0.5, torch.is_grad_enabled()),
        SECOND_CALL,
    ),
    "numpy's noise": (lambda self, h: h + np.random.rand(), SECOND_CALL),  # noqa: NPY002
    "counter": (lambda self, h: h * 0.99**self.calls, SECOND_CALL),
    "memory": (remember, SECOND_CALL),
}
SOUND = {
    "one-step lstm": lambda self, h: self.lstm(h[None])[0][0],
    "attention within a row": lambda self, h: self.attention(h[:, None])[:, 0],
    "layers that obey eval": lambda self, h: self.drop(self.norm(h)),
    "large outputs": lambda self, h: 1e6 * h,
}


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("name", FAULTY)
def test_a_network_that_is_no_function_of_one_row_is_refused(name, gated, discrete):
    mix, reason = FAULTY[name]
    with pytest.raises(ValueError, match=reason):
        users_network(partial(Around, mix, gated), 5, 2, torch.Generator().manual_seed(0), discrete=discrete)


@pytest.mark.parametrize("name", SOUND)
def test_the_probe_passes_a_sound_network_and_changes_nothing(name, monkeypatch):
    network, before = partial(Around, SOUND[name], False), global_state()
    train = partial(deep.train, "a2c", "CartPole-v1", 16, n_envs=2, rollout=2, network=network)
    probed = train()
    assert global_state() == before
    monkeypatch.setattr(UsersNetwork, "probe", lambda _: None)
    assert same_weights(probed, train())


def test_a_fault_that_sets_in_later_stops_the_training():
    network = partial(Around, lambda self, h: h - h.mean(0) * (self.calls > 50), False)
    with pytest.raises(ValueError, match=BATCH):
        deep.train("a2c", "CartPole-v1", 64, n_envs=1, network=network)


def test_a_bare_lstm_is_refused():
    with pytest.raises(ValueError, match="recurrent"):
        deep.train("ppo", "FrozenLake-v1", 1, network=nn.LSTM)


def test_a_network_that_changes_its_input_leaves_the_experience_alone():
    def network(in_place, inputs, outputs):
        return nn.Sequential(nn.LeakyReLU(0.5, inplace=in_place), nn.Linear(inputs, outputs))

    assert same_weights(
        *(
            deep.train("a2c", "CartPole-v1", 1, n_envs=2, network=partial(network, way))
            for way in (True, False)
        )
    )


def test_a_network_is_first_called_on_its_own_device(monkeypatch):
    monkeypatch.setattr(UsersNetwork, "probe", lambda _: None)  # These tensors have no values.
    layer, seen = nn.Linear(3, 2), []
    layer.register_forward_pre_hook(lambda _, given: seen.append(given[0].device.type))
    users_network(lambda *_: layer, 3, 2, torch.Generator(), device="meta")
    assert seen == ["meta"]


def test_another_network_with_the_same_shapes_is_refused(tmp_path, blank_curves):  # noqa: F811
    def network(activation, inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 4), nn.BatchNorm1d(4), activation(), nn.Linear(4, outputs))

    usual, other = partial(network, nn.Tanh), partial(network, nn.ReLU)
    train = partial(deep.train, "a2c", "CartPole-v1", n_envs=1, rollout=4, out=tmp_path, resume=True)
    agent = train(8, network=usual)
    assert same_weights(deep.load(tmp_path, network=usual), agent)
    with pytest.raises(ValueError, match="another network"):
        deep.load(tmp_path, network=other)
    with pytest.raises(ValueError, match="network computed something else"):
        train(16, network=other)
    assert train(16, network=usual).steps == 16
