"""Read each backward pass, follow its gradients to an optimiser, and keep the optimiser from stepping."""

import os
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from mdp_lab.auditing.scripts.child.contrast import boost, noise_like
from mdp_lab.auditing.scripts.child.declared import declared_settings
from mdp_lab.auditing.scripts.child.network_structure import ancestors, weights_among
from mdp_lab.auditing.scripts.child.network_taps import NetworkTaps, Tap
from mdp_lab.auditing.scripts.child.own_optimiser import OwnOptimiser
from mdp_lab.auditing.scripts.child.pacing import Pace
from mdp_lab.auditing.scripts.child.probe_env import Stage
from mdp_lab.auditing.scripts.child.slopes import differentiate, with_slopes
from mdp_lab.auditing.scripts.record import Backward, Delivery, Ending

MOST_UNSTEPPED = 600  # Passes with no optimiser's step, after which none is awaited.
RECORDED = "The update is being recorded, and its replays cannot be read. Run it as ordinary torch."
IN_WORKERS = "The script trains in worker processes. Audit it with the learner in its main process."


class GradientTaps:
    def __init__(self, stage: Stage, networks: NetworkTaps) -> None:
        self.stage, self.networks = stage, networks
        self._pace: Pace | None = None
        self._numbers, self._unstepped, self._pid = count(), 0, os.getpid()
        self._heads: dict[str, list[Tensor]] = {}  # The weights of each trained network's last layer.
        # By weight: the passes that its `grad` holds, those already used, and `grad` after the last one.
        self._held: dict[Tensor, list[int]] = defaultdict(list)
        self._used: dict[Tensor, set[int]] = defaultdict(set)
        self._left: dict[Tensor, Tensor] = {}
        self._hidden: list[tuple[Tensor, Tensor | None]] = []
        self._is_due = False  # An optimiser has stepped, and no network has run since.
        self._own = OwnOptimiser()
        self._kicks: dict[Tensor, Tensor] = {}
        self._generator = torch.Generator().manual_seed(0)

    def install(self) -> None:
        backward, grad = torch.autograd.backward, torch.autograd.grad

        def tapped_backward(tensors: Any, grad_tensors: Any = None, *args: Any, **options: Any) -> None:
            losses = _listed(tensors)
            weighted = zip(losses, _listed(grad_tensors) or [None] * len(losses), strict=True)
            number, _ = self._read([loss if by is None else loss * by.detach() for loss, by in weighted])
            before = {weight: _copy(weight.grad) for weight in self._watched()}
            backward(tensors, grad_tensors, *args, **options)
            for weight, earlier in before.items():
                if earlier is None or not earlier.any():
                    self._held[weight].clear()
                if weight.grad is not None and (earlier is None or not torch.equal(earlier, weight.grad)):
                    self._held[weight].append(number)
                    self._left[weight] = weight.grad.clone()

        def tapped_grad(outputs: Any, inputs: Any, *args: Any, **options: Any) -> Any:
            weights = [inputs] if isinstance(inputs, Tensor) else list(inputs)
            if (
                args
                or options.get("create_graph")
                or not all(isinstance(w, torch.nn.Parameter) for w in weights)
            ):
                return grad(outputs, weights, *args, **options)
            number, nets = (0, ()) if self._own.is_on_trial else self._read(_listed(outputs))
            for net in nets:
                if set(self._heads[net]) & set(weights):
                    self._own.passes[net].append(number)
            self._is_due = True
            return self._own.hand_over(weights, grad(outputs, weights, **options))

        vars(torch.autograd).update(backward=tapped_backward, grad=tapped_grad)
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        self.networks.before_network = self._between_updates

    def _read(self, losses: Sequence[Tensor]) -> tuple[int, set[str]]:
        """Write down a pass if it is wanted. Return its number, and the networks that it was read at."""
        number, loss = next(self._numbers), torch.stack([part.sum() for part in losses]).sum()
        self._unstepped += 1
        if os.getpid() != self._pid:
            self.stage.stop(Ending("unreadable", IN_WORKERS))
        if self._unstepped > MOST_UNSTEPPED:
            self.stage.stop(Ending("enough"))
        if torch._C._len_torch_dispatch_stack():
            self.stage.stop(Ending("unreadable", RECORDED))
        if self._pace is None:
            self._pace = Pace(self.stage)
            self.stage.journal.write(declared_settings())
        nodes = dict.fromkeys(ancestors(loss))
        taps = self._taps_under(nodes)
        if not (self._pace.wants(taps) and taps):
            return number, set()
        reached = differentiate(loss, taps)
        self._pace.count(reached)
        for tap, gradient in reached:
            trained = [weight for weight in tap.weights if weight.requires_grad and weight.is_leaf]
            self._heads[tap.call.net] = trained or self._heads.get(tap.call.net, [])
            gradient.is_followed = bool(trained)
        kicks, gradients = self._pace.kicks, [gradient for _, gradient in reached]
        spaces, loose = self.stage.spaces, []
        if spaces and spaces.low is not None and all(tap.call.kind != "gaussian" for tap in taps):
            loose = with_slopes(loss, [w for w in weights_among(nodes) if w.numel() == spaces.action_size])
        self.stage.journal.write(
            Backward(time.monotonic_ns(), number, self._pace.steps, kicks, gradients, loose)
        )
        return number, {tap.call.net for tap, _ in reached}

    def _taps_under(self, nodes: Container[Any]) -> list[Tap]:
        taps = [tap for tap in self.networks.live if tap.tensors[0].grad_fn in nodes]
        if taps:  # Much older outputs have had their turn, and would keep their graphs alive.
            while self.networks.live[0].call.number < taps[0].call.number - 64 - 8 * len(taps):
                self.networks.live.popleft()
        return taps

    def _watched(self) -> set[Tensor]:
        return {weights[-1] for weights in self._heads.values() if weights}

    def _before_step(self, optimiser: torch.optim.Optimizer, *_: Any) -> None:
        groups = {weight: group for group in optimiser.param_groups for weight in group["params"]}
        for delivery in self._deliveries(groups):
            self.stage.journal.write(delivery)
        for weight in self._watched() & groups.keys():
            self._used[weight] = set(self._held[weight])
        self._hidden = [(weight, weight.grad) for weight in groups]
        for weight in groups:
            weight.grad = None

    def _deliveries(self, groups: dict[Tensor, dict[str, Any]]) -> Iterator[Delivery]:
        for net, weights in self._heads.items():
            if weights and (weight := weights[-1]) in groups:
                if weight.grad is None or not weight.grad.any() or weight not in self._left:
                    yield Delivery(net, (), (), 1)
                    continue
                # Clipping, by norm or by value, keeps every sign.
                signs = set((weight.grad.sign() * self._left[weight].sign()).unique().tolist()) - {0} or {1}
                sign = int(signs.pop()) if len(signs) == 1 else 0
                held = tuple(self._held[weight][-MOST_UNSTEPPED:])
                reused = tuple(number for number in held if number in self._used[weight])
                yield Delivery(net, held, reused, -sign if groups[weight].get("maximize") else sign)

    def _after_step(self, *_: Any) -> None:
        for weight, gradient in self._hidden:
            weight.grad = gradient
        self._is_due = True

    def _between_updates(self) -> None:
        """At a network's first call after a step, when each optimiser of that update has had its turn."""
        if not (self._is_due and self._pace):
            return
        self._is_due, self._unstepped = False, 0
        if self._pace.is_enough:
            self._own.is_on_trial = self._is_due = True
            if self._own.is_decided(self._heads):
                for delivery in self._own.deliveries(self._heads):
                    self.stage.journal.write(delivery)
                self.stage.stop(Ending("enough"))
        elif self._pace.take_kick():
            self.networks.leveller.is_on = self._pace.learns_q
            # A V critic stays still, since some scripts estimate the advantages afresh in each epoch.
            nets = self._heads.keys() if self._pace.learns_q else self._heads.keys() & self._pace.policies
            self._kick({_last_matrix(self._heads[net]): None for net in sorted(nets) if self._heads[net]})

    def _kick(self, matrices: Iterable[Tensor]) -> None:
        """Each kick takes back the one before, so the weights never wander far."""
        with torch._C._DisableFuncTorch():
            for matrix in matrices:
                noise = noise_like(matrix, self._generator) * boost(self.networks.inputs_of.get(matrix))
                matrix.data += noise - self._kicks.get(matrix, 0)
                self._kicks[matrix] = noise


def _last_matrix(weights: list[Tensor]) -> Tensor:
    return max(reversed(weights), key=lambda weight: weight.ndim)


def _listed(tensors: Any) -> list[Any]:
    return [] if tensors is None else [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _copy(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.clone()
