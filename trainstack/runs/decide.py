"""The decision: from the plan and what is observed, which runs to submit, keep, hold, remove or leave gone."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from trainstack.plan.quota import AuxiliaryPods
from trainstack.plan.run import Run
from trainstack.plan.stack import Plan
from trainstack.runs.observed import Observed, ObservedRun
from trainstack.runs.record import owner_of


@dataclass(frozen=True)
class Held:
    """A run that a later `up` will submit."""

    run: Run
    # It would replace active runs, use the directory of one, come after runs that have not succeeded, or train beside
    # the object that it was imported from.
    reason: Literal["replaces", "resumes", "after", "original"]
    waits_for: tuple[str, ...]  # runs' names, or the original's


@dataclass(frozen=True)
class Decision:
    submit: list[Run] = field(default_factory=list)
    held: list[Held] = field(default_factory=list)
    gone: list[Run] = field(default_factory=list)  # submitted before, and no longer in the cluster
    keep: list[ObservedRun] = field(default_factory=list)  # in the plan and in the cluster
    deferred: list[ObservedRun] = field(default_factory=list)  # out of the plan, and left for a later update to remove
    remove: list[ObservedRun] = field(default_factory=list)  # past their `keep`, or out of the plan and free to go
    awaited: set[str] = field(default_factory=set)  # runs whose pods must be gone before `submit` is created

    @property
    def staying(self) -> list[ObservedRun]:
        return self.keep + self.deferred

    @property
    def deferred_pods(self) -> list[AuxiliaryPods]:
        """They need their quota although their files are gone."""
        return [AuxiliaryPods(run.record.queue, run.record.auxiliary) for run in self.deferred if run.active]


def decide(plan: Plan, observed: Observed | None, removable: Collection[str] | None = None) -> Decision:
    """With nothing observed, as offline, every run is taken to be new and ready.

    Without `removable` this is the forecast, which a preview shows. With it, it is the final decision of an update
    that has done its deleting and waiting: no other run is removed, and none is awaited.
    """
    if observed is None:
        return Decision(submit=list(plan.runs))
    decision = Decision()
    _sort_existing(plan, observed, removable, decision)

    runs_of: dict[str, list[str]] = defaultdict(list)
    for run in plan.runs:
        runs_of[run.job.name].append(run.name)
    followed = {job for run in plan.runs for job in run.spec.after}
    succeeded = {name for name, run in observed.runs.items() if run.outcome == "succeeded"}
    superseded = [run for run in decision.deferred if run.active]
    removed = {run.name for run in decision.remove}
    # Two runs at once in one directory would overwrite each other's checkpoints.
    writers = {owner_of(run.record.directory): run.name for run in decision.staying if run.active}
    leaving: dict[str, list[str]] = defaultdict(list)
    for name in (*observed.terminating, *(run.name for run in decision.remove if run.active)):
        # The same run's next attempt needs the name as well.
        for key in {name, owner_of(observed.runs[name].record.directory) if name in observed.runs else name}:
            leaving[key].append(name)

    for run in plan.runs:
        owner = owner_of(run.directory)
        predecessors = leaving.get(run.name, []) + (leaving.get(owner, []) if owner else [])
        if observed.was_submitted(run.name):
            if observed.runs[run.name].gone or run.name in removed:
                decision.gone.append(run)
        elif replaced := tuple(old.name for old in superseded if _replaces(run, old, plan)):
            decision.held.append(Held(run, "replaces", replaced))
        elif run.spec.original and run.job.name in observed.originals:
            decision.held.append(Held(run, "original", (str(run.spec.original),)))
        elif owner and owner in writers:
            decision.held.append(Held(run, "resumes", (writers[owner],)))
        elif awaited := tuple(name for job in run.spec.after for name in runs_of[job] if name not in succeeded):
            decision.held.append(Held(run, "after", awaited))
        elif predecessors and removable is not None:
            decision.held.append(Held(run, "resumes", (predecessors[0],)))
        else:
            decision.submit.append(_kept_until_seen(run) if run.job.name in followed else run)
            decision.awaited.update(predecessors)
            writers[owner] = run.name
    return decision


def _sort_existing(plan: Plan, observed: Observed, removable: Collection[str] | None, decision: Decision) -> None:
    planned = {run.name: run for run in plan.runs}
    consent = plan.stack.environment.policy.on_edit == "restart"
    training = set() if consent else {run.record.job for run in observed.runs.values() if run.active and run.started}
    for name, run in observed.runs.items():
        if run.job is not None:
            due = _has_expired(planned[name], run, observed) if name in planned else run.record.job not in training
            if due and (removable is None or name in removable):
                decision.remove.append(run)
            else:
                (decision.keep if name in planned else decision.deferred).append(run)


def _kept_until_seen(run: Run) -> Run:
    """If the cluster deleted it before anyone had seen it succeed, the jobs that come after it would wait for ever."""
    if run.spec.keep is None:
        return run
    return replace(run, job=replace(run.job, spec=run.spec.model_copy(update={"keep": None})))


def _has_expired(planned: Run, run: ObservedRun, observed: Observed) -> bool:
    """The cluster applies `keep` itself, but not to an MPIJob, a run that others follow, or one submitted without."""
    keep, ended = planned.spec.keep, run.record.ended
    return keep is not None and ended is not None and (observed.now - ended).total_seconds() >= keep


def _replaces(run: Run, other: ObservedRun, plan: Plan) -> bool:
    old = other.record
    if old.point.keys() == run.point.keys() and old.point != run.point:
        return False  # another run of the same sweep
    return old.job == run.job.name or (old.job not in plan.stack.jobs and old.content == run.content)
