"""Write down each output of a network that could be a value, logits or an action, with the rows it is for."""

import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor, nn
from torch.distributions import MultivariateNormal, Normal

from mdp_lab.auditing.scripts.child.bare_operations import tap_bare_layers, tap_differences
from mdp_lab.auditing.scripts.child.contrast import Leveller, wake
from mdp_lab.auditing.scripts.child.network_inputs import Inputs, as_rows, plain
from mdp_lab.auditing.scripts.child.network_structure import ancestors, is_foreign, kind_of
from mdp_lab.auditing.scripts.child.probe_env import Stage
from mdp_lab.auditing.scripts.record import VALUE, Array, Call, Ending, Spaces

MOST_LIVE = 8192  # Outputs kept for a backward pass that may still come.
ACTIVATIONS = {nn.Tanh, nn.ReLU, nn.ELU, nn.SiLU, nn.GELU, nn.LeakyReLU}  # Passed over, for speed.
RECURRENT = (
    "The script has a recurrent network, whose output depends on more than the row that it is given. "
    "Audit it with a feed-forward policy, or cut out its advantage function for `ml.audit`."
)
PARTIAL = (
    "One of the networks is given only a part of the observation, so its rows cannot be told apart. "
    "Audit the script with the whole observation in each network."
)


@dataclass
class Source:
    """The latest input that held observations."""

    observations: Array
    shape: tuple[int, ...]
    module: nn.Module
    actions: Array | None = None
    action_input: tuple[Tensor, slice] | None = None
    depth: int = 0  # Of the call that it was passed to, while that call lasts.
    served: set[str] = field(default_factory=set)


class Tap(NamedTuple):
    """A call whose outputs can take a gradient: they are `part` of `tensors`, laid side by side as rows."""

    call: Call
    tensors: tuple[Tensor, ...]
    part: tuple[slice, slice]
    width: int
    weights: list[Tensor]
    source: Source
    action_input: tuple[Tensor, slice] | None
    scored: list[Array]

    def read(self, tensors: list[Tensor]) -> Array:
        return np.hstack([as_rows(tensor, self.width) for tensor in tensors])[self.part]


class NetworkTaps:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.live: deque[Tap] = deque(maxlen=MOST_LIVE)
        self.before_network: Callable[[], None] = lambda: None
        self.leveller = Leveller()
        self.inputs_of: dict[Tensor, Tensor] = {}  # By the weights of a last layer, its latest input.
        self._inputs, self._traced = Inputs(stage), set[str]()
        self._source: Source | None = None
        self._running: list[nn.Module] = []
        self._numbers, self._nets = count(), count()
        self._names: WeakKeyDictionary[nn.Module, tuple[str, Any]] = WeakKeyDictionary()
        self._last: tuple[Tensor | None, list[Tensor]] = None, []  # The latest layer's output and weights.

    def install(self) -> None:
        os.register_at_fork(after_in_child=lambda: vars(self).update(_numbers=count(os.getpid() << 32)))
        nn.modules.module.register_module_forward_pre_hook(self._before)
        nn.modules.module.register_module_forward_hook(self._after, always_call=True)
        for family in (Normal, MultivariateNormal):
            self._tap_gaussian(family)
        tap_bare_layers(lambda: bool(self._running) and kind_of(self._running[-1]) == "layer")
        tap_differences(self._note_scored)

    def _before(self, module: nn.Module, args: tuple[Any, ...]) -> None:
        if not self._running:
            self.before_network()
        self._running.append(module)
        if type(module) in ACTIVATIONS:
            return
        if isinstance(module, nn.RNNBase | nn.RNNCellBase):
            self.stage.stop(Ending("unreadable", RECURRENT))
        spaces = self.stage.known_spaces()
        is_new = type(module) is nn.Linear and module not in self._names
        if spaces and is_new and module.out_features in (1, spaces.action_size):
            wake(module)  # type: ignore[arg-type]
        if spaces and args and isinstance(args[0], Tensor | np.ndarray):
            self._note_input(module, spaces, args)

    def _note_input(self, module: nn.Module, spaces: Spaces, args: tuple[Any, ...]) -> None:
        source, extra, shape = self._source, spaces.action_size, tuple(args[0].shape)
        source = source if source and source.depth else None  # Of a call that is still running.
        is_handed_on = source is not None and source.shape == shape and len(args) == 1
        if is_handed_on and not isinstance(module, nn.Linear):
            return
        found = self._inputs.find(module, args[0], spaces)
        if found is None or (is_handed_on and not found.is_seen):
            return
        rows = found.rows
        if source is None or len(source.observations) != len(rows):
            source = self._source = Source(found.signatures, shape, module, depth=len(self._running))
        if found.is_seen:  # What the outer call guessed from a width gives way.
            source.observations = found.signatures
            if source.shape == shape:
                source.actions = source.action_input = None
        if found.is_joined:
            columns = found.action_columns(source.observations, extra)
            source.actions, source.action_input = rows[:, columns], (plain(args[0]), columns)
        elif spaces.low is not None and len(args) > 1 and isinstance(args[1], Tensor):
            actions = plain(args[1])
            if actions.numel() == len(rows) * extra:
                source.actions, source.action_input = as_rows(actions, extra), (actions, slice(None))

    def _after(self, module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        if type(module) in ACTIVATIONS:
            self._running.pop()
            return
        source, spaces = self._source, self.stage.spaces
        if isinstance(output, tuple) and output:
            output = output[0]
        if (
            source
            and spaces
            and isinstance(output, Tensor)
            and 0 < output.ndim < 4
            and output.is_floating_point()
        ):
            n, width = spaces.action_size, output.shape[-1]
            if width in (1, n, n + 1, 2 * n) and len(source.observations):
                self._note_output(module, plain(output), width, source, spaces)
                if output.requires_grad and type(module) is nn.Linear and args and module.weight.is_leaf:
                    self.inputs_of[plain(module.weight)] = plain(args[0]).detach()
        if source and source.depth == len(self._running):
            source.depth = 0
        self._running.pop()

    def _note_output(
        self, module: nn.Module, output: Tensor, width: int, source: Source, spaces: Spaces
    ) -> None:
        if module not in self._names:
            self._names[module] = f"{type(module).__name__} {next(self._nets)}", kind_of(module)
        (name, kind), n = self._names[module], spaces.action_size
        if kind == "layer":
            if output.requires_grad and not source.depth and name not in self._traced:
                self._traced.add(name)
                if is_foreign(output, source.module, spaces.observation_size):
                    self.stage.stop(Ending("unreadable", PARTIAL))
            own = [module.weight] if isinstance(module, nn.Linear) else module.parameters()
            self._last = output, [plain(weight) for weight in own]
        elif (
            kind is None
            or spaces.low is not None
            or width != n
            or output is self._last[0]
            or _is_distribution(output)
        ):
            return
        else:
            self._last = output, self._last[1]
        is_q = width == n if spaces.low is None else source.actions is not None
        if (
            is_q
            and type(module) is nn.Linear
            and module.bias is not None
            and module.bias is plain(module.bias)
        ):
            self.leveller.level(module.bias, output)
        # One layer may give the policy and then the value.
        is_shared = width == n + 1 and source.actions is None and (spaces.low is None or n > 1)
        columns = {"": slice(n), VALUE: slice(n, None)} if is_shared else {"": slice(None)}
        for suffix, part in columns.items():
            self._write(name + suffix, kind, (output,), width, part, source)

    def _note_scored(self, means: Tensor, actions: Tensor) -> None:
        if (spaces := self.stage.spaces) and spaces.low is not None:
            for tap in islice(reversed(self.live), 8):
                outputs = tap.call.outputs[:, : spaces.action_size]
                is_open = tap.call.kind == "layer" and not tap.scored and outputs.size == means.numel()
                if is_open and np.array_equal(outputs.ravel(), as_rows(means, 1).ravel()):
                    tap.scored.append(as_rows(actions, 1))

    def _tap_gaussian(self, family: Any) -> None:
        """A Gaussian's own means and deviations count, whatever lies between them and the layers."""
        build, log_prob = family.__init__, family.log_prob

        def tapped_build(gaussian: Any, *args: Any, **options: Any) -> None:
            build(gaussian, *args, **options)
            source, spaces = self._source_of(gaussian.loc), self.stage.spaces
            gaussian.scored = []
            if source and spaces and gaussian.loc.numel() == len(source.observations) * spaces.action_size:
                if family is Normal:  # Views, so that each has a gradient of its own for every row.
                    gaussian.loc, gaussian.scale = (x.view_as(x) for x in (gaussian.loc, gaussian.scale))
                parts = plain(gaussian.loc), plain(gaussian.stddev)
                source.served.discard("Gaussian")
                self._write(
                    "Gaussian", "gaussian", parts, spaces.action_size, slice(None), source, gaussian.scored
                )

        def tapped_log_prob(gaussian: Any, value: Tensor) -> Any:
            if value.numel() == gaussian.loc.numel():
                scored = vars(gaussian).get("scored", [])
                scored.insert(0 if value.requires_grad else len(scored), as_rows(plain(value), 1))
            return log_prob(gaussian, value)

        family.__init__, family.log_prob = tapped_build, tapped_log_prob

    def _source_of(self, means: Tensor) -> Source | None:
        """A critic may have run on other rows since the actor did."""
        recent = {tap.tensors[0].grad_fn: tap.source for tap in islice(reversed(self.live), 8)}
        return next((recent[node] for node in islice(ancestors(means), 32) if node in recent), self._source)

    def _write(
        self,
        net: str,
        kind: Literal["layer", "module", "gaussian"],
        tensors: tuple[Tensor, ...],
        width: int,
        columns: slice,
        source: Source,
        scored: list[Array] | None = None,
    ) -> None:
        outputs, rows = (
            np.concatenate([as_rows(tensor, width) for tensor in tensors], 1),
            len(source.observations),
        )
        if len(outputs) % rows:
            return
        # A layer that runs twice after one input was given some other input too, so its rows are unknown.
        observations = (
            source.observations * np.float32(np.nan) if net in source.served else source.observations
        )
        source.served.add(net)
        for member, start in enumerate(range(0, len(outputs), rows)):  # Under vmap, several networks.
            part, name = (slice(start, start + rows), columns), net + "'" * member
            call = Call(
                time.monotonic_ns(),
                next(self._numbers),
                name,
                kind,
                observations,
                source.actions,
                outputs[part],
            )
            self.stage.journal.write(call)
            if tensors[0].requires_grad:
                weights, asked = (self._last[1], []) if scored is None else ([], scored)
                self.live.append(Tap(call, tensors, part, width, weights, source, source.action_input, asked))


def _is_distribution(output: Tensor) -> bool:
    rows = as_rows(output, output.shape[-1]).astype(float)
    return any(np.allclose(x.sum(1), 1, atol=1e-5) for x in (rows, np.exp(rows.clip(max=1))))
