"""Whether a run's pods fit their nodes, their pool and their queue."""

import math

from trainstack.accelerators import ACCELERATORS
from trainstack.checks.finding import Finding, Findings
from trainstack.hardware.resources import (
    CPU,
    DISK,
    EFA,
    HUGEPAGES,
    MEMORY,
    PODS,
    Resources,
    copies,
    less,
    show,
    times,
    total,
)
from trainstack.plan.pools import PoolPlan
from trainstack.plan.run import Container, Role, Run, requests_in
from trainstack.plan.site import Site
from trainstack.spec.document import KeyPath, show_path
from trainstack.spec.quantities import GI, MI
from trainstack.spec.written import step_paths

Quotas = dict[str, dict[str, Resources]]  # by queue, then by pool

_KEYS = {CPU: "cpu", MEMORY: "memory", DISK: "ephemeralStorage", HUGEPAGES: "hugepages", EFA: "efa", PODS: "pool"}
_ACCELERATORS = {accelerator.resource for accelerator in ACCELERATORS}
_SIZES = (MEMORY, DISK, HUGEPAGES)


def key_of(resource: str) -> str:
    return "accelerators" if resource in _ACCELERATORS else _KEYS.get(resource, f"devices.{resource}")


def about(resource: str, count: int) -> str:
    """Rounded down, so that it can be copied into a job."""
    if resource in _SIZES and count >= MI:
        unit = GI if count >= 16 * GI or count % GI == 0 else MI
        return f"{count // unit}{'Gi' if unit == GI else 'Mi'}"
    return show(resource, count)


def fit(run: Run, site: Site) -> Findings:
    too_large = [
        _too_large(run, role, resource)
        for role in run.roles
        for resource, count in role.requests.items()
        if count > role.pool.room.get(resource, 0)
    ]
    yield from too_large or _too_many(run, site)


def _too_large(run: Run, role: Role, resource: str) -> Finding:
    pool, key = role.pool, f"devices.{resource}" if resource in run.spec.devices else key_of(resource)
    if resource == PODS:
        fix = f"raise trainstack:machines.{pool.machine.name}.maxPods"
        message = f"DaemonSets take every pod that {pool.title} allows"
        return Finding("node-fit", ("pool",), message, fix=fix)
    at, culprit = _culprit(run, role, resource)
    path = (*at, *key.split(".", 1))
    own, asked, room = culprit.requests.get(resource, 0), role.requests[resource], pool.room.get(resource, 0)

    most = _most_that_fits(run, role, resource, own)
    edit, fix = f"set {show_path(path)}: {about(resource, most)}", ""
    if most < (MI if resource in _SIZES else 1):
        edit = f"ask for less {key} in its containers" if room else f"remove {show_path(path)}"
    if key == "accelerators" and room and not at and asked == own:
        edit = _on_more_nodes(own * role.count, room, pool)
    elif resource == EFA and pool.spec.efa is False and pool.machine.efa >= asked:
        fix = f"remove trainstack:pools.{pool.name}.efa"
    elif resource in run.spec.devices:
        fix = f"if its nodes have that many, set trainstack:pools.{pool.name}.devices: {{{resource}: {asked}}}"
    elif not room and key == "accelerators":
        edit += ", or use a pool that has them"
    return Finding("node-fit", path, _shortfall(role, resource, own), edit, fix)


def _shortfall(role: Role, resource: str, own: int) -> str:
    """`own` is what the container at fault asks for."""
    asked, room = role.requests[resource], role.pool.room.get(resource, 0)
    # Rounded, a small excess would read as none.
    amount = show(resource, own) if about(resource, own) == about(resource, room) else about(resource, own)
    message = f"asks for {amount} per node"
    if about(resource, asked) != about(resource, own):
        message += f", {about(resource, asked)} with the pod's other containers"
    message += f", but {role.pool.title} has {about(resource, room) if room else 'none'}"
    if resource in (CPU, MEMORY, DISK):
        message += " for pods, once the system has its share"
    return message


def _most_that_fits(run: Run, role: Role, resource: str, own: int) -> int:
    """What a container could ask for in place of `own`, and leave room for the run's other containers and pods."""
    pool = role.pool
    room, others = pool.room.get(resource, 0), role.requests[resource] - own
    sharing = math.ceil(role.count / max(1, pool.open_nodes))
    auxiliary = run.auxiliary_requests() if role is run.primary else {}
    # A cloud's nodes also run its own DaemonSets, which a pool need not declare.
    margin = room // 50 if pool.machine.cloud and resource in (CPU, MEMORY) else 0
    most = (room - margin - auxiliary.get(resource, 0)) // sharing - others
    return most // 1000 * 1000 if resource == CPU and most > 8000 else most


def _on_more_nodes(accelerators: int, room: int, pool: PoolPlan) -> str:
    each = next(count for count in range(room, 0, -1) if accelerators % count == 0)
    edit = f"nodes: {accelerators // each} with accelerators: {each} gives the same {accelerators}"
    if (needed := math.ceil(accelerators // each / (room // each))) > pool.open_nodes:
        edit += f", given trainstack:pools.{pool.name}.nodes: {pool.size_for(needed)}"
    return edit


def _culprit(run: Run, role: Role, resource: str) -> tuple[KeyPath, Container]:
    """The container with the largest request, and where its keys are. Inherited requests do not count."""
    if role is not run.primary:
        return (role.name,), role.main
    steps = step_paths(run.spec)
    written = [((), role.main), *((steps[each.name], each) for each in role.before if each.name in steps)]
    return max(written, key=lambda found: found[1].requests.get(resource, 0))


def _too_many(run: Run, site: Site) -> Findings:
    workers, pool, min_nodes = run.primary, run.primary.pool, run.workload.min_nodes
    each, nodes = run.per_node, run.usable_nodes
    if workers.count > each * nodes:
        limit = min(workers.requests, key=lambda name: pool.room.get(name, 0) / (workers.requests[name] or 1e-9))
        apart = each < copies(workers.requests, pool.room)
        reason = "one to a node" if apart else f"{each} to a node, by {'pods' if limit == PODS else key_of(limit)}"
        needed = math.ceil(workers.count / each)
        purpose = f" for {workers.count} pods ({reason})" if workers.count > 1 else ""
        bound = "the pool has at most" if nodes == pool.open_nodes else "its placement keys allow"
        bound = "the pool's `exclude` leaves" if nodes == pool.open_nodes < pool.spec.nodes else bound
        message = f"needs {needed} of {pool.title}{purpose}, but {bound} {nodes}"
        elastic = min_nodes and min_nodes <= each * nodes
        edit = f"set nodes: {each * nodes}" if nodes else "use another pool"
        if run.slices > 1 and nodes >= pool.slice_hosts > 1:
            edit = f"set slices: {nodes // pool.slice_hosts}"
        fix = "" if nodes < pool.open_nodes else _more_nodes(pool, needed)
        yield Finding("elastic-size" if elastic else "pool-size", ("nodes",), message, edit, fix)
    else:
        for role in run.auxiliary:
            yield from _no_room_beside(run, role)


def _more_nodes(pool: PoolPlan, needed: int) -> str:
    at = f"trainstack:pools.{pool.name}"
    reopen = f"take nodes out of {at}.exclude, or " if pool.open_nodes < pool.spec.nodes else ""
    return f"{reopen}set {at}.nodes: {pool.size_for(needed)}"


def _no_room_beside(run: Run, role: Role) -> Findings:
    """For an auxiliary role, once the primary one fits."""
    workers, pool, nodes = run.primary, role.pool, run.usable_nodes
    if pool is not workers.pool and not pool.open_nodes:
        fix = _more_nodes(pool, 1)
        yield Finding("pool-size", (role.name, "pool"), f"{pool.title} has at most 0 nodes", fix=fix)
    elif pool is not workers.pool or nodes == pool.open_nodes:
        # Its pod comes last, and by then the scheduler has spread the workers evenly.
        beside = workers.count if pool is workers.pool else 0
        each, fuller = divmod(beside, pool.open_nodes)
        earlier = [other for other in run.auxiliary[: run.auxiliary.index(role)] if other.pool is pool]
        left = less(pool.room, times(workers.requests, each))
        taken = requests_in(pool, earlier)
        # A role that is refused itself, here or for the size of a node, is not blamed on this one too.
        if not copies(role.requests, pool.room) or (taken and not copies(taken, left)):
            return
        if earlier and pool.open_nodes - fuller == 1:
            if fuller and copies(role.requests, less(left, workers.requests)):
                return
            left = less(left, taken)
        if short := next((name for name, count in role.requests.items() if count > left[name]), None):
            others = "other pods" if earlier else "workers"
            message = (
                f"needs {about(short, role.requests[short])} of {short}, "
                f"but the {others} leave {about(short, left[short])} on each node of {pool.title}"
            )
            fix = _more_nodes(pool, beside + len(earlier) + 1)
            yield Finding("launcher-fit", (role.name,), message, f"give {role.name} another pool, or ask for less", fix)


def quota(run: Run, site: Site, quotas: Quotas) -> Findings:
    name = run.spec.queue
    if name not in quotas:
        return
    queue, pool = site.environment.shares[name], run.primary.pool
    # Kueue counts a pod before the platform adds to it.
    asked = total(times(less(role.requests, role.injected), role.count) for role in run.roles if role.pool is pool)
    asked.pop(PODS)
    own = quotas[name].get(pool.name, {}) if pool.name in queue.quota else None
    most = total(each.get(pool.name, {}) for each in quotas.values()) if queue.borrow else own or {}
    short = [resource for resource, count in asked.items() if count > most.get(resource, 0)]
    # A pod that fits no node is already reported as node-fit.
    if own is not None and (not short or copies(run.primary.requests, pool.room) == 0):
        return
    needed = max(math.ceil(count / pool.room[each]) for each, count in asked.items() if pool.room.get(each))
    fix = f"set trainstack:queues.{name}.quota.{pool.name}: {{nodes: {needed}}}"
    if own is None:
        yield Finding("quota", ("queue",), f"{name} has no quota in pool {pool.name}, so it never admits this", fix=fix)
    else:
        # A quota of whole nodes runs out of every resource at once, and the accelerators say it best.
        short = [each for each in short if each == pool.accelerator] or short
        amounts = (f"{about(each, asked[each])} of {each} (quota {about(each, most.get(each, 0))})" for each in short)
        yield Finding("quota", ("queue",), f"{name} never admits a run of {', '.join(amounts)}", fix=fix)
