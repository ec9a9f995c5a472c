"""Why a run waits or has failed, in its author's terms, and what to do next."""

import re
from collections.abc import Iterator

from trainstack.cluster import names
from trainstack.objects.manifest import Manifest
from trainstack.plan.health import HEALTH_STEP
from trainstack.plan.quota import queue_quota
from trainstack.plan.source import FETCH_STEP
from trainstack.plan.stack import Plan
from trainstack.runs.advice import training_again, with_an_edit
from trainstack.runs.failures import Reason, container_statuses, crashes, failure, one_line, pod_title, rank_of
from trainstack.runs.observed import Observed, ObservedRun
from trainstack.runs.progress import conditions_of, is_refusal, unfinished
from trainstack.runs.uses import changed_uses, outgrown
from trainstack.status.admission import other_than_quota
from trainstack.workloads.mpi_job import MpiJob

_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_START = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_NEED_AN_EDIT = ("out-of-memory",)
_RESIZE = "waiting does not help: raise the queue's quota, or make the job smaller"
# How Kueue says that a queue is missing, stopped, or not open to the namespace.
_CLOSED_QUEUE = re.compile(r"Queue \S+ (doesn't exist|is inactive|is stopped)|namespace doesn't match")
_POD_TROUBLE = {
    "FailedMount": ("volume", "a volume cannot be mounted"),
    "FailedAttachVolume": ("volume", "a volume cannot be attached"),
    "FailedCreatePodSandBox": ("cannot-start", "the node cannot set a pod up"),
}


def reason_of(seen: ObservedRun, observed: Observed, plan: Plan) -> Reason | None:
    """For a run that is in the cluster; None if all is well with it, or it is held."""
    if seen.job is None or seen.outcome == "succeeded" or seen.phase == "held":
        return None
    stack = plan.stack.name
    logs = f"`trainstack logs {seen.record.run} -s {stack}`"
    if seen.outcome:
        failed = failure(seen.job, seen.pods, seen.events, logs)
        again = (with_an_edit if failed.code in _NEED_AN_EDIT else training_again)(seen.record, plan)
        return failed._replace(next=f"{failed.next}. {again[0].upper()}{again[1:]}")
    unplaced = any(conditions_of(pod).get("PodScheduled", {}).get("status") == "False" for pod in unfinished(seen.pods))
    if (seen.phase != "running" or unplaced) and (reason := _changed(seen, plan) or _beyond_quota(seen, plan)):
        return reason
    if seen.phase == "queued":
        return _queued(seen.job, seen.workload, stack)
    live = unfinished(seen.pods)
    troubles = (reason for pod in live for reason in _troubles(pod, seen, observed, logs, stack))
    if (trouble := next(troubles, None)) or seen.phase == "running":
        return trouble
    if live:
        return Reason("starting", "its pods are starting; pulling a large image takes minutes", "wait")
    if crash := next(crashes(seen.pods, logs), None):
        return crash._replace(message=f"{crash.message}; it is about to be retried")
    for event in reversed(seen.events):
        if is_refusal(event) or event.get("reason") == "ValidationError":
            text = one_line(event.get("message", ""))
            if "exceeded quota" in text:
                return Reason("quota", f"the namespace's quota is used up: {text}", "wait for other runs to end")
            return Reason(
                "refused", f"its pods cannot be created: {text}", "fix that, and the run starts automatically"
            )
    kind = seen.job["kind"]
    if restarts := seen.record.workload_type.restarts(seen.job):
        return Reason("starting", f"it lost a pod, and all are being replaced (restart {restarts})", "wait")
    return Reason("starting", "it has no pods yet", f"if this continues, check that the {kind} controller is running")


def _changed(seen: ObservedRun, plan: Plan) -> Reason | None:
    """A submitted run keeps the shape that it had, so it may wait for something that the stack no longer has."""
    record = seen.record
    if not plan.site.pools:
        return None
    changes = [f"{section}.{name} has changed" for section, name in changed_uses(record.uses, plan.site)]
    if size := outgrown(record, plan.site):
        changes.append(f"it {size}")
    if not changes:
        return None
    message = f"the environment has changed since it was submitted: {'; '.join(changes)}"
    return Reason("environment-changed", message, f"undo that, or submit it again: {training_again(record, plan)}")


def _beyond_quota(seen: ObservedRun, plan: Plan) -> Reason | None:
    """Kueue does not always say so: for a job with a launcher, its message may be about another pool."""
    record, queues = seen.record, plan.site.environment.shares
    queue, pool = queues.get(record.queue or ""), plan.site.pools.get(record.pool)
    if seen.phase != "queued" or not queue or not pool or not pool.accelerator:
        return None
    lenders = [name for name in queues if queue.borrow or name == record.queue]
    most = sum(
        queue_quota(name, queues[name], plan.site).get(pool.name, {}).get(pool.accelerator, 0) for name in lenders
    )
    if record.accelerators <= most:
        return None
    message = f"it needs {record.accelerators} accelerators, and queue {record.queue} can never give more than {most}"
    return Reason("quota", message, _RESIZE)


def _queued(job: Manifest, workload: Manifest | None, stack: str) -> Reason:
    queue = job["metadata"].get("labels", {}).get(names.QUEUE)
    if not queue:
        return Reason("suspended", "someone has suspended it", f"set `suspend: false` in its {job['kind']}")
    conditions = conditions_of(workload or {})
    detail = conditions.get("QuotaReserved", {}).get("message", "")
    others = f"wait, or end another run of the queue; `trainstack status -s {stack}` lists them"
    if workload and (reason := other_than_quota(workload, queue, stack)):
        return reason
    if workload and not workload.get("spec", {}).get("active", True):
        return Reason(
            "suspended", f"queue {queue} has deactivated it", "set `active: true` in its Workload, or stop it"
        )
    if re.search("maximum capacity|unavailable in ClusterQueue", detail):
        message = f"it needs more than queue {queue} can ever give: {one_line(detail)}"
        return Reason("quota", message, _RESIZE)
    if _CLOSED_QUEUE.search(detail):
        fix = (
            f"waiting does not help: have its owner create, start or open it; see `trainstack check --live -s {stack}`"
        )
        return Reason("quota", f"queue {queue} does not admit runs from this namespace: {one_line(detail)}", fix)
    if conditions.get("Evicted", {}).get("reason") == "Preempted":
        if conditions.get("Preempted", {}).get("reason", "").startswith("InCohort"):
            message = f"it was preempted, because another queue needed the quota that {queue} had borrowed"
            return Reason("preempted", message, "wait: it restarts automatically when there is room")
        return Reason("preempted", f"queue {queue} preempted it for another run; it restarts automatically", others)
    if short := re.findall(r"insufficient unused quota for (\S+) in flavor \S+ (\S+) more needed", detail):
        # A quota of whole nodes runs out of every resource at once, so name only the devices.
        resource, amount = min(short, key=lambda each: not each[0].endswith(("/gpu", "/neuron", "/tpu")))
        return Reason("quota", f"waits for quota in queue {queue}, which is {amount} {resource} short", others)
    # For a job with a launcher, Kueue's message often ends with flavors that the job cannot use.
    detail = "" if f"untolerated taint {{{names.POOL}" in detail else detail
    return Reason("quota", f"waits for queue {queue} to admit it{f': {one_line(detail)}' if detail else ''}", others)


def schedulers_cause(message: str) -> str:
    """The scheduler's message, without its notes on preemption and other post-filter attempts."""
    return re.split(r" (?:preemption:|no new claims)", message)[0]


def _is_restarting(container: Manifest, pod: Manifest) -> bool:
    """Between two attempts, the kubelet does not always say that it is backing off."""
    has_ended = any("terminated" in container.get(key, ()) for key in ("state", "lastState"))
    return pod["spec"].get("restartPolicy") == "OnFailure" and has_ended and not container.get("ready")


def _repeated(crash: Reason, seen: ObservedRun, stack: str) -> Reason:
    if crash.code == HEALTH_STEP:
        move = f"`trainstack stop {seen.name} -s {stack}` and `trainstack retry {seen.name} -s {stack}`"
        return Reason(crash.code, f"{crash.message}; it is repeated on that node", f"{crash.next}, then {move}")
    # The MPI operator counts only the launcher's failures and time, and makes none until the workers are ready.
    if seen.record.workload_type is not MpiJob or any(rank_of(pod) is None for pod in seen.pods):
        return crash._replace(message=f"{crash.message}; it is about to be retried")
    message = f"{crash.message}; it is retried without end, and the workers hold their nodes meanwhile"
    return Reason(crash.code, message, f"{crash.next}. `trainstack stop {seen.name} -s {stack}` frees them")


def _troubles(pod: Manifest, seen: ObservedRun, observed: Observed, logs: str, stack: str) -> Iterator[Reason]:
    scheduled = conditions_of(pod).get("PodScheduled", {})
    if scheduled.get("status") == "False":
        detail = one_line(schedulers_cause(scheduled.get("message", "")))
        if "PersistentVolumeClaim" in detail or "persistentvolumeclaim" in detail:
            yield Reason("volume", f"a volume is not ready: {detail}", "check the claim and its storage class")
        fix = f"wait for a node to start or free up; `trainstack check --live -s {stack}` shows if the pod can fit"
        pools = " or ".join((seen.record.auxiliary if rank_of(pod) is None else ()) or (seen.record.pool,))
        yield Reason("no-node", f"no node of pool {pools} has room for {pod_title(pod)}: {detail}", fix)
    for container in container_statuses(pod):
        waiting = container.get("state", {}).get("waiting", {})
        cause, detail = waiting.get("reason"), one_line(waiting.get("message", ""))
        if cause in _PULL:
            message = f"image {container.get('image')} cannot be pulled: {detail or cause}"
            key = "trainstack:cluster.images.git" if container["name"] == FETCH_STEP else "`image`"
            yield Reason("image-pull", message, f"correct {key}, or add `pullSecrets`, then `pulumi up`")
        elif cause in _START:
            message = f"{container['name']} cannot start in {pod_title(pod)}: {detail or cause}"
            yield Reason("cannot-start", message, "supply what is missing, or correct the job and `pulumi up`")
        elif cause == "CrashLoopBackOff" or _is_restarting(container, pod):
            yield from (_repeated(crash, seen, stack) for crash in crashes([pod], logs))
    if pod.get("status", {}).get("phase") == "Pending":
        # Only if it is the latest event: a mount often fails once or twice before it works.
        for event in observed.events.get(pod["metadata"]["uid"], [])[-1:]:
            if known := _POD_TROUBLE.get(event.get("reason", "")):
                fix = f"`trainstack check --live -s {stack}` looks for missing drivers, claims and runtimes"
                yield Reason(known[0], f"{known[1]}: {one_line(event.get('message', ''))}", fix)
