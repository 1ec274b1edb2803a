"""Run ordinary training code for several runs side by side, and do their like work in one go.

Each run has a greenlet: a stack of its own, on this thread. It goes on until it needs something that can be
shared, and waits there until all the others wait too. They take turns in a fixed order, so nothing depends
on timing.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import closing
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

from deep.tape.replays import Tape

Result = TypeVar("Result")


class _Request(NamedTuple):
    serve: Callable[[list[Any]], Sequence[Any]]
    kind: Hashable
    item: Any


class Company:
    def __init__(self) -> None:
        self.host = getcurrent()
        self.tapes: dict[Hashable, Tape] = {}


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


def common_tapes() -> dict[Hashable, Tape]:
    """Where the runs of this company keep their recordings."""
    return {} if (company := _seated.get()) is None else company.tapes
