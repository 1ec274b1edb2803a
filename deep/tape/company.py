"""Run ordinary training code for several runs side by side, and do their like work in one go.

Each run has a greenlet: a stack of its own, on this thread. It goes on until it needs something that can be
shared, and waits there until all the others wait too. They take turns in a fixed order, so nothing depends
on timing.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import closing
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch
from greenlet import getcurrent, greenlet
from torch import Tensor

from deep.tape.recording import Argument, Taped, tensors_in
from deep.tape.stacking import Holdings, Recording

Result = TypeVar("Result")


class _Request(NamedTuple):
    serve: Callable[[list[Any]], Sequence[Any]]
    kind: Hashable
    item: Any


class Company:
    def __init__(self) -> None:
        self.host = getcurrent()
        self.recordings: dict[Hashable, Recording] = {}


_seated: ContextVar[Company | None] = ContextVar("seated", default=None)
_in_round: ContextVar[Company | None] = ContextVar("in_round", default=None)


def side_by_side(calls: Sequence[Callable[[], Result]]) -> list[Result | Exception]:
    """Each call's result, or the exception that it alone failed with."""
    company, outcomes = Company(), dict[int, Result | Exception]()

    def attend(number: int) -> None:
        _seated.set(company if len(calls) > 1 else None)
        try:
            outcomes[number] = calls[number]()
        except Exception as error:
            outcomes[number] = error

    members = [greenlet(attend) for _ in calls]
    try:
        requests = {member: member.switch(number) for number, member in enumerate(members)}
        while requests := {member: request for member, request in requests.items() if not member.dead}:
            _serve(requests)
    finally:
        for member in filter(None, members):  # Those that an interruption left waiting close their files.
            member.throw()
    return [outcomes[number] for number in range(len(calls))]


def _serve(requests: dict[greenlet, _Request | None]) -> None:
    """Answer each, and note its next. None asks for a new round, which starts when all are ready for it."""
    alike: dict[Hashable, dict[greenlet, _Request]] = defaultdict(dict)
    for member, request in requests.items():
        if request is not None:
            alike[request.serve, request.kind][member] = request
    if not alike:
        requests.update({member: member.switch() for member in requests})
    for group in alike.values():
        try:
            answers = next(iter(group.values())).serve([request.item for request in group.values()])
        except Exception as error:
            requests.update({member: member.throw(error) for member in group})
        else:
            requests.update({one: one.switch((answer,)) for one, answer in zip(group, answers, strict=True)})


def has_company() -> bool:
    return _seated.get() is not None


def in_step(loop: Generator[Result, None, None]) -> Generator[Result, None, None]:
    """`loop`, in rounds with the others. What happens between rounds, such as a check, is never shared."""
    company = _seated.get()
    assert company is not None
    with closing(loop):
        while True:
            company.host.switch(None)
            token = _in_round.set(company)
            try:
                result = next(loop)
            finally:
                _in_round.reset(token)
            yield result


def jointly(serve: Callable[[list[Any]], Sequence[Result]], kind: Hashable, item: Any) -> Result:
    """This run's answer, from one call of `serve` on the items of all who ask with the same `kind`."""
    if (company := _in_round.get()) is None:
        return serve([item])[0]
    answer: Result = company.host.switch(_Request(serve, kind, item))[0]
    return answer


class Shared(Taped[Result]):
    """A taped function that returns None, a tensor or a tuple of them, and is replayed for a whole company.

    Functions of the same `kind` must make the same operations, each on its own holdings.
    """

    def __init__(
        self,
        function: Callable[..., Result],
        enabled: bool,
        steady: bool,
        kind: Callable[[], Hashable],
        holdings: Callable[[], Holdings],
    ) -> None:
        super().__init__(function, enabled, steady)
        self._kind, self._holdings = kind, holdings

    @cached_property
    def kind(self) -> Hashable:
        return self._kind()

    @cached_property
    def holdings(self) -> Holdings:
        return self._holdings()

    def __call__(self, *arguments: Argument) -> Result:
        if (recording := self.recording(*arguments)) is None:
            return super().__call__(*arguments)
        result: Result = jointly(_replay, recording, (recording, self.holdings, tensors_in(arguments)))
        return result

    def recording(self, *arguments: Argument) -> Recording | None:
        """The company's, for such arguments. None if this call cannot be shared."""
        if (company := _in_round.get()) is None or torch.is_anomaly_enabled():
            return None
        key = self.kind, *[tensor.shape for tensor in tensors_in(arguments)]
        if (recording := company.recordings.get(key)) is None:
            recording = company.recordings[key] = Recording(self.function, arguments, self.holdings)
        return recording if recording.is_whole else None


def _replay(items: list[tuple[Recording, Holdings, list[Tensor]]]) -> Sequence[Any]:
    recordings, runs, arguments = zip(*items, strict=True)
    result = recordings[0].replay(runs, [torch.stack(parts) for parts in zip(*arguments, strict=True)])
    if result is None:
        return [None] * len(runs)
    return result.unbind() if isinstance(result, Tensor) else list(zip(*result, strict=True))
