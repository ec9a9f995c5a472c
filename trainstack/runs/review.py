"""The one path from a plan to what may be deployed: decide, then check."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from trainstack.checks.preflight import not_ignored, preflight
from trainstack.messages.problems import Problem, errors
from trainstack.plan.stack import Plan
from trainstack.runs.decide import Decision, decide
from trainstack.runs.deployed import Deployed
from trainstack.runs.guards import guards
from trainstack.runs.notices import notices
from trainstack.runs.observed import Observed


@dataclass(frozen=True)
class Review:
    decision: Decision
    problems: list[Problem]


def review(
    plan: Plan, observed: Observed | None, deployed: Deployed | None = None, removable: Collection[str] | None = None
) -> Review:
    decision = decide(plan, observed, removable)
    problems = preflight(plan, decision.submit, [run.name for run in decision.keep if run.active])
    # A job that failed to load looks removed, and talk of its run would only mislead.
    if observed is not None and not errors(plan.problems):
        problems += _errors_ahead(plan, decision, problems)
        problems += not_ignored(plan, notices(plan, observed, decision, deployed)) + guards(plan, observed, decision)
    return Review(decision, problems)


def _errors_ahead(plan: Plan, decision: Decision, known: list[Problem]) -> list[Problem]:
    """Those of held runs, as warnings: nobody should stop a run for the sake of one that will then be refused."""
    found = errors(preflight(plan, [hold.run for hold in decision.held])) if decision.held else []
    note = " (an error once the run is no longer held)"
    return [replace(each, severity="warning", message=each.message + note) for each in found if each not in known]
