"""A summary from the cluster and a real preview: runs come from the decision, all else from Pulumi's steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trainstack.cluster.connect import connect
from trainstack.cluster.cordons import list_name
from trainstack.diff.jobs import Earlier, arriving, changed_caps, changed_keeps, leaving
from trainstack.diff.offline import describe, environment_parts
from trainstack.diff.summary import JobChange, Load, PartAction, PartChange, Summary, code
from trainstack.diff.values import differing, phrases, unified
from trainstack.engine.preview import Step, name_in, preview_steps, type_in
from trainstack.messages.problems import Failure, errors
from trainstack.messages.wording import some
from trainstack.plan.stack import Plan
from trainstack.runs.decide import Decision, Held
from trainstack.runs.observe import observe
from trainstack.runs.observed import Observed, ObservedRun
from trainstack.runs.record import Record, record_of
from trainstack.runs.release import releasable, waits
from trainstack.runs.review import review
from trainstack.runs.terms import as_amended
from trainstack.spec.quantities import show_seconds
from trainstack.workloads import WORKLOAD_OF_KIND

# Codes of warnings that would only repeat a row of the table.
_IN_THE_TABLE = ("held", "stops-run", "withdrawn")
_KIND_OF_MODULE = {
    "pools": "pool",
    "storage": "volume",
    "queues": "queue",
    "plugins": "plugin",
    "priority": "priority",
    "operators": "operator",
    "teams": "team",
}
_HOLDS_DATA = {"PersistentVolumeClaim": "volume", "Namespace": "namespace"}


def preview(plan: Plan, pulumi_stack: str) -> Summary:
    if errors(plan.problems):
        return Summary(plan.stack.name, "Based on the files only", problems=review(plan, None).problems)
    # With the jobs' history, to tell what an edit has changed.
    observed = observe(connect(plan.site), plan, history=plan.stack.jobs)
    summary = of_runs(plan, observed)
    if errors(summary.problems):
        return summary  # a preview would fail with the same errors
    try:
        steps = preview_steps(plan.stack.directory, pulumi_stack)
    except Failure as failure:
        return replace(summary, failure=str(failure))
    return with_steps(summary, plan, observed, steps)


def of_runs(plan: Plan, observed: Observed) -> Summary:
    result = review(plan, observed)
    decision = result.decision
    stopped = [seen for seen in decision.remove if seen.active and seen.started]
    amended = as_amended(plan, observed, decision)
    starting = (run for run in decision.submit if not decision.submit_held.get(run.name))
    return Summary(
        plan.stack.name,
        "Based on the runs in the cluster, without a Pulumi preview",
        live=True,
        keeper=bool(plan.stack.environment.keeper),
        problems=[problem for problem in result.problems if problem.code not in _IN_THE_TABLE],
        dangers=[f"Stops {some(_state(seen, observed) for seen in stopped)}."] if stopped else [],
        jobs=[
            *_job_changes(plan, observed, decision),
            *leaving("start", (seen.record for seen in releasable(amended)), plan.site, lambda _: "was held until now"),
        ],
        parts=[
            *changed_caps((seen.record for seen in decision.keep if seen.active), plan),
            *changed_keeps((seen.record for seen in decision.keep), plan),
        ],
        before=Load.of(_in_play(observed)),
        after=Load.of([*_in_play(amended), *(record_of(run, plan.site) for run in starting)]),
    )


def _in_play(observed: Observed) -> list[Record]:
    """The active runs, without those that wait for another to end or succeed. A lower cap stops no released one."""
    released = [seen.record for seen in observed.runs.values() if seen.active and seen.phase != "held"]
    next_up = [name for name, wait in waits(observed).items() if not wait or wait.reason == "parallel"]
    return [*(record.changed(parallel=None) for record in released), *(observed.runs[name].record for name in next_up)]


def _job_changes(plan: Plan, observed: Observed, decision: Decision) -> Iterator[JobChange]:
    def state(record: Record) -> str:
        return _state(observed.runs[record.run], observed)

    # A run that is still in the cluster is the one being replaced, even if a later one came and went.
    history = sorted(
        (seen for seen in observed.by_age if not seen.record.one_off), key=lambda seen: seen.job is not None
    )
    runs = [*decision.submit, *(held.run for held in decision.held)]
    notes = {held.run.name: _wait(held, observed) for held in reversed(decision.holds)}
    yield from arriving(
        runs, Earlier((seen.record for seen in history if observed.was_submitted(seen.name)), {}), plan.site, notes
    )

    renewed = {run.job.name for run in runs}
    awaited = {name for held in decision.holds if held.reason == "replaces" for name in held.waits_for}
    active = [seen for seen in decision.remove if seen.active]
    done = (seen.record for seen in decision.remove if not seen.active and seen.record.job not in renewed)
    spared = (seen.record for seen in decision.deferred if seen.active and seen.name not in awaited)
    yield from leaving("stop", (seen.record for seen in active if seen.started), plan.site, state)
    yield from leaving("cancel", (seen.record for seen in active if not seen.started), plan.site, state)
    yield from leaving("spare", spared, plan.site, state)
    yield from leaving("remove", done, plan.site, state)


def _state(seen: ObservedRun, observed: Observed) -> str:
    if seen.active and seen.started:
        state = f"running for {show_seconds((observed.now - seen.started).total_seconds())}"
    else:
        state = "not started" if seen.active else seen.outcome or "deleted, outcome unknown"
    return f"{code(seen.record.run)} ({state})"


def _wait(held: Held, observed: Observed) -> str:
    runs = (_state(observed.runs[name], observed) if name in observed.runs else code(name) for name in held.waits_for)
    until = {"after": " to succeed", "original": ", the object that this job was imported from"}.get(held.reason, "")
    return f"waits for {some(runs, 2)}{until}"


def with_steps(summary: Summary, plan: Plan, observed: Observed, steps: Sequence[Step]) -> Summary:
    changed = [step for step in steps if step.custom and step.op != "same"]
    dangers = list(summary.dangers)
    foreseen = {run for job in summary.jobs if job.action in ("stop", "cancel") for run in job.runs}
    active = {name for name, seen in observed.runs.items() if seen.active} - foreseen
    for step in changed:
        if step.op in ("delete", "replace") and not step.retained:
            if step.kind in _HOLDS_DATA:
                dangers.append(f"Deletes {_HOLDS_DATA[step.kind]} {code(owner(step)[1])} and the data in it.")
            elif _is_of_run(step) and step.kind in WORKLOAD_OF_KIND and step.name in active:
                # The project has a custom program, or the run changed state after it was observed.
                dangers.append(f"Stops {_state(observed.runs[step.name], observed)}.")
    parts = [*_part_changes(plan, steps), *summary.parts]
    # Runs come last, since they are long and may be cut off.
    ordered = sorted(changed, key=lambda step: (_is_of_run(step), step.op == "create", step.urn))
    raw = "".join(map(_raw_step, ordered))
    basis = "Based on a Pulumi preview and the runs in the cluster"
    return replace(summary, basis=basis, dangers=dangers, parts=parts, raw=raw)


def _is_of_run(step: Step) -> bool:
    return type_in(step.parent).startswith(("trainstack:jobs:", "trainstack:runs:"))


def _raw_step(step: Step) -> str:
    title = f"{step.op} {step.type} {step.name}{' (stays in the cluster)' if step.retained and not step.new else ''}"
    # A ledger, a simulated node or an operator's schema is of no interest, and long.
    brief = step.op == "create" and (step.kind == "Node" or owner(step)[0] in ("operator", "record"))
    return unified(title, step.old, {} if brief else step.new)


def owner(step: Step) -> tuple[str, str]:
    """The kind and name by which users know a step's object: those of its component, if it has one."""
    package, module, kind = (*type_in(step.parent).split(":"), "", "")[:3]
    if package == "trainstack" and module == "runs":
        return "record", step.name
    if package != "trainstack" or module not in _KIND_OF_MODULE or kind == "QueuePools":
        return step.kind, step.name
    prefix = f"{kind.removesuffix('DevicePlugin').lower()} on " if module == "plugins" else ""
    return _KIND_OF_MODULE[module], prefix + name_in(step.parent)


def _part_changes(plan: Plan, steps: Sequence[Step]) -> Iterator[PartChange]:
    planned = environment_parts(plan)
    objects: dict[tuple[str, str], list[Step]] = defaultdict(list)
    components: dict[tuple[str, str], Step] = {}
    for step in steps:
        if not step.custom:
            # Pools and volumes count even where they declare no object.
            if step.type in ("trainstack:pools:NodePool", "trainstack:storage:Volume"):
                components[owner(replace(step, parent=step.urn))] = step
        elif (step.kind, step.name) == ("ConfigMap", list_name(plan.site)):
            yield from _exclusions(step)
        elif not _is_of_run(step) and not (step.op == "create" and step.type.startswith("pulumi:providers:")):
            objects[owner(step)].append(step)
    for key in {**components, **objects}:
        changed = [step for step in objects.get(key, ()) if step.op != "same"]
        ops = {step.op for step in ([components[key]] if key in components else objects[key])}
        was = (components[key].old if key in components else None) or {}
        resized = [
            (name, was[name], planned[key][name]) for name in ("machine", "nodes") if name in was and key in planned
        ]
        details = [text for name, old, new in resized for text in phrases({name: old}, {name: new})]
        if ops == {"create"}:
            yield PartChange("create", *key, describe(key[0], planned[key]) if key in planned else "")
        elif ops == {"delete"}:
            stays = all(step.retained for step in changed) and (bool(changed) or key[0] == "volume")
            yield PartChange("release" if stays else "delete", *key)
        elif changed or details:
            action: PartAction = "replace" if any(step.op == "replace" for step in changed) else "update"
            yield PartChange(action, *key, some(details or dict.fromkeys(filter(None, map(step_detail, changed)))))


def _exclusions(step: Step) -> Iterator[PartChange]:
    """The list of excluded nodes stands for the cordons, which are not Pulumi's resources."""
    was, now = ((side or {}).get("data", {}) for side in (step.old, step.new))
    for pool in differing(was, now) if step.op != "same" else ():
        old, new = ({"exclude": side.get(pool, "").split()} for side in (was, now))
        yield PartChange("update", "pool", pool, some(phrases(old, new)))


def step_detail(step: Step) -> str:
    if step.old is None or step.new is None:
        return f"{'adds' if step.old is None else 'removes'} {code(step.kind)} {code(step.name)}"
    return some(phrases(step.old, step.new), 2) or some(map(code, step.paths), 2)
