import pytest
import torch
from torch.distributions import Categorical as TorchCategorical
from torch.distributions import Independent, Normal

from deep.actions.heads import Categorical, Gaussian
from deep.learners.losses import clipped_loss, value_loss
from deep.networks.perceptrons import MLP, users_network
from deep.networks.shortcuts import tanh


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def test_the_quick_tanh_is_tanh():
    x = torch.linspace(-100, 100, 20_001, requires_grad=True)
    ours, exact = tanh(x), x.double().tanh().float()
    torch.testing.assert_close(ours, exact, rtol=0, atol=3e-7)
    slopes = (torch.autograd.grad(y.sum(), x) for y in (ours, exact))
    torch.testing.assert_close(*slopes, rtol=0, atol=1e-6)


def test_a_row_lookup_is_a_one_hot_input(generator):
    dense, lookup = (MLP(5, (4,), 3, generator, discrete=discrete) for discrete in (False, True))
    lookup.load_state_dict(dense.state_dict())
    torch.testing.assert_close(lookup(torch.arange(5)), dense(torch.eye(5)))


def test_a_users_network_of_the_wrong_shape_is_refused(generator):
    with pytest.raises(ValueError, match=r"must map \[2, 3\] to \[2, 2\], got \[2, 7\]"):
        users_network(lambda inputs, outputs: torch.nn.Linear(inputs, 7), 3, 2, generator)
    with pytest.raises(ValueError, match="must be a function"):
        users_network(torch.nn.Linear(3, 2), 3, 2, generator)


def test_heads_agree_with_torchs_distributions(generator):
    outputs = torch.randn(6, 3, generator=generator)
    pairs = (
        (Categorical(3), TorchCategorical(logits=outputs)),
        (Gaussian(3, 0.3), Independent(Normal(outputs, 0.3), 1)),
    )
    for head, reference in pairs:
        actions = head.sample(outputs, generator)
        torch.testing.assert_close(head.log_prob(outputs, actions), reference.log_prob(actions))
        torch.testing.assert_close(head.entropy(outputs), reference.entropy())


def test_heads_sample_their_own_distribution(generator):
    n, probabilities = 40_000, torch.tensor([0.7, 0.25, 0.05])
    shares = Categorical(3).sample(probabilities.log().expand(n, 3), generator).bincount() / n
    assert ((shares - probabilities).abs() < 4 * (probabilities * (1 - probabilities) / n).sqrt()).all()
    draws = Gaussian(1, 0.3).sample(torch.full((n, 1), 2.0), generator).detach()
    assert (float(draws.mean()), float(draws.std())) == pytest.approx((2, 0.3), abs=4 * 0.3 / n**0.5)


def test_the_clipped_loss_is_the_papers(generator):
    log_probs, advantages = torch.randn(2, 200, generator=generator)
    ratios = log_probs.requires_grad_().exp()
    expected = -torch.minimum(ratios * advantages, ratios.clamp(0.7, 1.3) * advantages).mean()
    loss = clipped_loss(log_probs, torch.zeros(200), advantages, clip=0.3)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(one, log_probs) for one in (loss, expected)))


def test_values_never_broadcast_against_targets():
    targets = torch.tensor([1.0, 2, 3])
    assert value_loss(targets, targets) == 0
    with pytest.raises(ValueError, match=r"\[3, 1\] and targets \[3\]"):
        value_loss(targets[:, None], targets)
