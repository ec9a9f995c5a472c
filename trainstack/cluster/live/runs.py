"""What the cluster has that is in a new run's way, or that the stack would take over."""

from collections.abc import Iterator

from trainstack.checks.preflight import not_ignored
from trainstack.cluster.client import Kube
from trainstack.messages.problems import Problem
from trainstack.plan.stack import Plan
from trainstack.runs.decide import decide
from trainstack.runs.foreign import foreign_objects
from trainstack.runs.notices import held
from trainstack.runs.observed import Observed


def in_the_way(kube: Kube, plan: Plan, observed: Observed) -> Iterator[Problem]:
    decision = decide(plan, observed)
    yield from not_ignored(plan, [held(hold, plan, observed) for hold in decision.held if hold.reason == "original"])
    yield from foreign_objects(kube, plan, observed, decision.submit).problems
