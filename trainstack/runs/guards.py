"""Changes to the environment that would harm an active run, delete data, or take over another stack's objects."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from trainstack.messages.problems import Problem
from trainstack.plan.quota import queue_quota
from trainstack.plan.references import Section, entries
from trainstack.plan.site import Site
from trainstack.plan.stack import Plan
from trainstack.runs.decide import Decision
from trainstack.runs.notices import stop_command
from trainstack.runs.observed import Ledger, Observed, ObservedRun
from trainstack.runs.uses import changed_uses, outgrown, owned_objects

_CANNOT_FOLLOW = "changes in a way that existing pods cannot pick up"
_SECTION_OF_KIND: dict[str, Section] = {
    "Secret": "secrets",
    "ServiceAccount": "serviceAccounts",
    "LocalQueue": "queues",
}


def guards(plan: Plan, observed: Observed, decision: Decision) -> list[Problem]:
    active = decision.active
    return [
        *(problem for run in active for problem in _taken_away(run, plan)),
        *overdrawn([(run, None) for run in active], plan),
        *(_handed_over(plan, observed.ledger) if observed.ledger else ()),
        *_collisions(plan, observed),
    ]


def _taken_away(run: ObservedRun, plan: Plan) -> Iterator[Problem]:
    environment = plan.stack.environment
    for section, name in changed_uses(run.record.uses, plan.site):
        removed = name not in entries(environment, section)
        change = "is removed" if removed else _CANNOT_FOLLOW
        yield _in_use(run, plan, (section, name), change)
    for secret, key in dict.fromkeys(_secret_keys(run.job)):
        entry = environment.secrets.get(secret)
        if entry and not entry.existing and key not in entry.keys:
            yield _in_use(run, plan, ("secrets", secret), f"loses its key {key}")
    queue = environment.queues.get(name := run.record.queue or "")
    if queue and not queue.existing and run.record.pool not in queue.quota:
        yield _in_use(run, plan, ("queues", name), f"loses its quota in pool {run.record.pool}")
    yield from _stranded(run, plan)


def _stranded(run: ObservedRun, plan: Plan, team: str | None = None) -> Iterator[Problem]:
    """Never an error: pods that have nodes keep them, and a bad node must be excluded whatever runs."""
    if size := outgrown(run.record, plan.site):
        message = f"the active run {run.name}{f' of team {team}' if team else ''} {size}"
        fix = "restore the pool's size before the run has to start or restart, or some of its pods will wait for ever"
        yield plan.stack.problem("warning", "pool-shrunk", ("pools", run.record.pool), message, fix)


def taken_from_team(run: ObservedRun, team: Site, changed: Collection[str], plan: Plan) -> Iterator[Problem]:
    """`team` is its site after the platform's update, which changes the entries in `changed`."""
    platform, record = plan.stack.environment, run.record
    for section, name in changed_uses({key: was for key, was in record.uses.items() if key in changed}, team):
        change = f"is no longer available to namespace {team.namespace}" if section == "queues" else _CANNOT_FOLLOW
        yield _in_use(
            run, plan, (section, name), change if name in entries(platform, section) else "is removed", team.namespace
        )
    yield from _stranded(run, plan, team.namespace)
    occupied = [pod["spec"].get("nodeName") or "" for pod in run.pods]
    # A cloud keeps a busy node of a pool that shrinks. The embedded cluster does so only for the stack's own runs.
    for pool in (pool for pool in team.pools.values() if pool.simulated and f"pools/{pool.name}" in changed):
        kept = set(map(pool.simulated_name, range(pool.spec.nodes)))
        if lost := [node for node in occupied if node.startswith(pool.simulated_name("")) and node not in kept]:
            yield _in_use(run, plan, ("pools", pool.name), f"loses its node {lost[0]}", team.namespace)
    if (name := record.queue or "") in team.environment.queues and f"queues/{name}" in changed:
        for used in {record.pool, *record.auxiliary} - platform.queues[name].quota.keys():
            yield _in_use(run, plan, ("queues", name), f"loses its quota in pool {used}", team.namespace)


def _in_use(run: ObservedRun, plan: Plan, path: tuple[str, str], change: str, team: str | None = None) -> Problem:
    message = f"{path[1]} {change}, but the active run {run.name}{f' of team {team}' if team else ''} relies on it"
    stop = f"ask the team to run `trainstack stop {run.name}`" if team else f"run {stop_command(run.name, plan)}"
    fix = f"leave it unchanged until the run ends (you can add a new entry under another name), or {stop}"
    return plan.stack.problem("error", "in-use", path, message, fix)


def _secret_keys(value: object) -> Iterator[tuple[str, str]]:
    """A pod that starts or restarts needs each of them."""
    if isinstance(value, dict) and (reference := value.get("secretKeyRef")):
        yield reference["name"], reference["key"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secret_keys(item)


def overdrawn(active: list[tuple[ObservedRun, str | None]], plan: Plan, of_teams: bool = False) -> Iterator[Problem]:
    """What a queue holds beyond its quota counts as borrowed, and another queue takes that back by eviction.

    Each run comes with its team, if it is a team's. With `of_teams`, only queues that have such a run count.
    """
    queues = plan.stack.environment.queues
    holders: dict[tuple[str, str], list[tuple[ObservedRun, str | None]]] = defaultdict(list)
    for run, team in active:
        if run.phase not in ("held", "queued"):
            holders[run.record.queue or "", run.record.pool].append((run, team))
    for (name, pool), runs in holders.items():
        sharers = [other for other, queue in queues.items() if pool in queue.quota and pool in plan.site.pools]
        first, team = runs[0]
        if name in sharers and len(sharers) > 1 and not queues[name].borrow and (team or not of_teams):
            held = sum(_accelerators_held(run) for run, _ in runs)
            share = queue_quota(name, queues[name], plan.site)[pool].get(plan.site.pools[pool].accelerator or "", held)
            if held > share:
                change = f"is cut to {share} accelerators of pool {pool}, fewer than the {held} its runs are using"
                yield _in_use(first, plan, ("queues", name), change, team)


def _accelerators_held(run: ObservedRun) -> int:
    """Kueue gives other runs the share of a Job's pods that have succeeded and that no further pod will follow."""
    record, left = run.record, run.completions - (run.job or {}).get("status", {}).get("succeeded", 0)
    return int(record.accelerators // record.nodes * min(left, record.nodes))


def _handed_over(plan: Plan, ledger: Ledger) -> Iterator[Problem]:
    """Pulumi deletes what the stack stops declaring, even if an entry still refers to it."""
    environment, two_steps = (
        plan.stack.environment,
        "first remove only disposable and run `pulumi up`, then make this change",
    )
    if environment.cluster.namespace.existing and f"Namespace/{plan.site.namespace}" in ledger.disposable:
        message = "was deployed as disposable, so this change would delete it and everything in it"
        yield plan.stack.problem("error", "deletes-data", ("cluster", "namespace"), message, two_steps)
    for name, volume in environment.volumes.items():
        claim = volume.claim(name)
        maker = ledger.disposable.get(f"PersistentVolumeClaim/{claim}")
        made = environment.volumes.get(maker or "")
        if maker and not (made and made.creates_claim(maker) and made.claim(maker) == claim):
            message = f"claim {claim} was deployed as disposable, so this change would delete it and its data"
            yield plan.stack.problem("error", "deletes-data", ("volumes", name), message, two_steps)
    for kind, section in _SECTION_OF_KIND.items():
        for name, entry in entries(environment, section).items():
            if getattr(entry, "existing", False) and f"{kind}/{name}" in ledger.owned:
                message = f"this update deletes the {kind} that the stack created, and jobs that use it will wait"
                yield plan.stack.problem(
                    "warning", "handed-over", (section, name), message, "recreate it after the update"
                )


def _collisions(plan: Plan, observed: Observed) -> Iterator[Problem]:
    owned, namespace = owned_objects(plan.site), plan.site.namespace
    volumes = {volume.claim(name): name for name, volume in plan.stack.environment.volumes.items()}
    for key in owned:
        kind, name = key.split("/")
        if kind == "Namespace":
            continue
        path = (_SECTION_OF_KIND[kind], name) if kind in _SECTION_OF_KIND else ("volumes", volumes[name])
        for stack in (stack for stack, theirs in observed.neighbours.items() if key in theirs):
            message = f"stack {stack} has a {kind} of this name in namespace {namespace}"
            fix = "refer to it with existing: true, or give each stack a namespace of its own"
            yield plan.stack.problem("error", "shared-name", path, message, fix)
    for stack, theirs in observed.neighbours.items():
        if f"Namespace/{namespace}" in owned | theirs:
            message = f"is shared with stack {stack}, and is disposable, so destroying one stack could delete both"
            fix = "remove disposable, or give each stack a namespace of its own"
            yield plan.stack.problem("error", "shared-name", ("cluster", "namespace"), message, fix)
