"""Try a claim on the random models, on the hard ones and on the user's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from mdp_lab.studies.claim_cases import Case, stack
from mdp_lab.studies.claims import Claim, Trial
from mdp_lab.studies.evidence import Outcome, Tally
from mdp_lab.studies.judging import Finding

_shared_stack = lru_cache(maxsize=1)(stack)  # One claim after another asks for the same.


def examine(claim: Claim, cases: Sequence[Case], own: Case | None = None) -> Finding:
    """Run the claim's trials and work its example. Whatever is still unbroken then meets the hard models."""
    own = own if claim.takes_model else None
    trials = (*claim.trials, claim.proviso) if claim.proviso else claim.trials
    tallies = {trial: _tally(claim, trial, cases, own) for trial in dict.fromkeys(trials)}
    finding = Finding(claim, example=claim.example() if claim.example else None)
    for trial, tally in tallies.items():
        if trial is claim.proviso or (tally.always and not finding.has_counterexample):
            tallies[trial] = replace(tally, hard=_on_hard_models(claim, trial))
    plain = tuple(tallies[trial] for trial in claim.trials)
    return replace(finding, tallies=plain, proviso=tallies[claim.proviso] if claim.proviso else None)


def _tally(claim: Claim, trial: Trial, cases: Sequence[Case], own: Case | None) -> Tally:
    drawn = (claim.draw(case) if claim.draw else case for case in cases[: trial.most_models])
    kept = tuple(filter(trial.applies, drawn))
    if trial.stacked and kept:
        sides = trial.measure(_shared_stack(kept))
        outcomes = tuple(Outcome.each(sides, claim.relation, [case.size for case in kept]))
    else:
        outcomes = tuple(Outcome.of(trial.measure(case), claim.relation, case.size) for case in kept)
    try:
        return Tally(trial.setting, outcomes, _outcome(claim, trial, own) if own else None)
    except ValueError as error:  # Such as a sum that diverges on this model, or a table past a limit.
        return Tally(trial.setting, outcomes, str(error))


def _on_hard_models(claim: Claim, trial: Trial) -> dict[str, Outcome]:
    """Those that are outside the trial's condition, or that it cannot measure, are not counted."""
    outcomes = {}
    for case in claim.hard():
        with suppress(ValueError):
            outcomes[case.mdp.name] = _outcome(claim, trial, case)
    return outcomes


def _outcome(claim: Claim, trial: Trial, case: Case) -> Outcome:
    if not trial.applies(case):
        raise ValueError("it is outside this condition, or its gradient is 0")
    return Outcome.of(trial.measure(case), claim.relation, case.size)
