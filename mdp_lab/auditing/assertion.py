"""One line for a test suite."""

from collections.abc import Callable, Collection
from typing import Any

from mdp_lab.auditing.audit_report import AuditReport
from mdp_lab.auditing.faults import FAULTS
from mdp_lab.auditing.function import audit


def assert_correct(
    subject: Callable[..., Any] | AuditReport, allow: Collection[str] = (), **options: Any
) -> None:
    """Fail with the whole report unless the verdict is `correct`, or every finding is named in `allow`.

    `subject` is a function, which is audited with `options`, or a report that is already made.
    An `undecided` report always fails.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line and the report, and not this frame.
    allowed = {allow} if isinstance(allow, str) else set(allow)
    if misspelt := allowed - FAULTS.keys():
        raise ValueError(
            f"allow: no fault is called {', '.join(sorted(misspelt))}; see mdp_lab.auditing.FAULTS"
        )
    if isinstance(subject, AuditReport) and options:
        raise ValueError(f"{', '.join(options)} cannot apply to a report that is already made")
    report = subject if isinstance(subject, AuditReport) else audit(subject, **options)
    if report.undecided or report.verdict == "undecided" or not allowed.issuperset(report.faults):
        raise AssertionError(str(report))
