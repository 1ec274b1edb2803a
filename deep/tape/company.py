"""Run ordinary training code for several runs, which share their recordings and step together where they can.

Each run has a greenlet: a stack of its own, on this thread. It goes on until it ends or asks for something to
be done `jointly`, and waits there for the others. They take turns in a fixed order, so nothing depends on
timing.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import closing
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

from deep.tape.replays import Tape

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Request(NamedTuple):
    serve: Callable[[list[Any]], Sequence[Any]]
    kind: Hashable
    item: Any


class Company:
    """`host` answers the runs' requests, and `tapes` are the recordings that they share."""

    def __init__(self) -> None:
        self.host = getcurrent()
        self.tapes: dict[Hashable, Tape] = {}


_seated: ContextVar[Company | None] = ContextVar("seated", default=None)
_in_round: ContextVar[Company | None] = ContextVar("in_round", default=None)  # Set while the run may wait.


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
    for member in members:  # Each would start with none of the caller's context, such as NumPy's error state.
        member.gr_context = copy_context()
    try:
        requests = {member: member.switch(number) for number, member in enumerate(members)}
        while requests := {member: request for member, request in requests.items() if not member.dead}:
            _serve(requests)
    finally:
        for member in filter(None, members):  # Those that an interruption left waiting close their files.
            member.throw()
    return [outcomes[number] for number in range(len(calls))]


def _serve(requests: dict[greenlet, _Request]) -> None:
    """Answer each member, and note its next request."""
    alike: dict[Hashable, dict[greenlet, _Request]] = defaultdict(dict)
    for member, request in requests.items():
        alike[request.serve, request.kind][member] = request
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
    """`loop`, which may wait for the others. A check between rounds may not: it changes torch's modes."""
    with closing(loop):
        while True:
            token = _in_round.set(_seated.get())
            try:
                result = next(loop)
            finally:
                _in_round.reset(token)
            yield result


def jointly(serve: Callable[[list[Item]], Sequence[Result]], kind: Hashable, item: Item) -> Result:
    """This run's answer, from one call of `serve` on the items of all who ask with the same `kind`."""
    if (company := _in_round.get()) is None:
        return serve([item])[0]
    answer: Result = company.host.switch(_Request(serve, kind, item))[0]
    return answer


def common_tapes() -> dict[Hashable, Tape]:
    """Where the runs of this company keep their recordings."""
    return {} if (company := _seated.get()) is None else company.tapes
