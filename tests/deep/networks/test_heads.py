import math

import pytest
import torch
from torch.distributions import AffineTransform, Normal, TanhTransform, TransformedDistribution

from deep.actions.heads import Deterministic, Squashed


@pytest.mark.parametrize(
    ("mean", "std", "u", "radius", "expected"),
    [(0, 1, 1, 2, -1.244524), (10, 0.1, 10, 1, 19.997352), (-99, 1, -99, 1, 195.694767)],
)
def test_squashed_densities_hold_with_a_scale_and_deep_in_saturation(mean, std, u, radius, expected):
    arguments = (torch.tensor([[float(x)]]) for x in (u, (u - mean) / std, math.log(std)))
    assert Squashed([radius]).log_density(*arguments).item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("pathwise", [True, False])
def test_a_draw_and_its_gradient_agree_with_torch_distributions(pathwise):
    outputs = (torch.rand(6, 4, generator=torch.Generator().manual_seed(0)) - 0.8).requires_grad_()
    actions, log_probs = Squashed([2.0, 0.25]).draw(outputs, torch.Generator().manual_seed(1), pathwise)
    radii = torch.tensor([2.0, 0.25])
    steps = [TanhTransform(), AffineTransform(0, radii)]
    expected = (
        TransformedDistribution(Normal(outputs[:, :2], outputs[:, 2:].exp()), steps)
        .log_prob(actions * radii)
        .sum(1)
    )
    assert actions.requires_grad == pathwise
    torch.testing.assert_close(log_probs, expected, atol=1e-4, rtol=0)
    ours, theirs = (
        torch.autograd.grad(y.sum(), outputs, retain_graph=True)[0] for y in (log_probs, expected)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("bounded", "highest"), [(True, 1.0), (False, 2.5)])
def test_noisy_targets_stay_within_the_limit_and_the_bounds(bounded, highest):
    head, outputs = Deterministic(1, bounded), torch.full((500, 1), 2.0)
    actions = head.smoothed(outputs, torch.Generator().manual_seed(0), std=1.0, limit=0.5)
    assert actions.max() == highest
    assert actions.min() == head.mode(outputs)[0] - 0.5


def test_a_dimension_of_no_width_has_no_part_in_the_density():
    u, noise, log_std = torch.randn(3, 5, 3, generator=torch.Generator().manual_seed(0))
    without = Squashed([2.0, 0.5]).log_density(u[:, ::2], noise[:, ::2], log_std[:, ::2])
    torch.testing.assert_close(Squashed([2.0, 0.0, 0.5]).log_density(u, noise, log_std), without)
