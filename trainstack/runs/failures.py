"""Why a run has failed, from its job, its pods and its events."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trainstack.accelerators.health import UNHEALTHY
from trainstack.cluster import names
from trainstack.objects.manifest import Manifest
from trainstack.plan.health import HEALTH_STEP
from trainstack.plan.run import PRIMARY_ROLE
from trainstack.plan.source import FETCH_STEP, SETUP_FAILED
from trainstack.runs.fetching import fetch_failure
from trainstack.workloads import WORKLOAD_OF_KIND, WORKLOADS

_RULE = re.compile(r"-{20,}|={20,}")
_OUT_OF_GPU_MEMORY = re.compile("CUDA out of memory|CUDA error: out of memory|RESOURCE_EXHAUSTED")
_OF_A_RANK = re.compile(r"(\[\S+\]<stderr>|\[(rank|default)\d+\]):\s*\S")


class Reason(NamedTuple):
    code: str
    message: str
    next: str


def lasting_cause(job: Manifest, pods: Sequence[Manifest], events: Sequence[Manifest]) -> str:
    """For the record, and so without the program's output, which could hold a secret."""
    return re.sub(r"(exit code \d+):.*", r"\1", failure(job, pods, events, "").message)


def failure(job: Manifest, pods: Sequence[Manifest], events: Sequence[Manifest], logs: str) -> Reason:
    workload = WORKLOAD_OF_KIND[job["kind"]]
    failed = workload.failure(job)
    if "deadline" in f"{failed.get('reason')} {failed.get('message')}".lower():
        return Reason("deadline", "it ran past its deadline", "raise `deadline`")
    fix = f"find the cause in {logs}"
    # The pod at fault may be gone while its peers, which only followed it, are still there.
    exits = filter(
        None, map(workload.reported_exit, sorted(events, key=lambda each: each.get("reason") != "OOMKilled"))
    )
    found = [*crashes(pods, logs), *(_crash(f"rank {rank}", end, logs) for rank, end in exits)]
    if crash := min(found, key=lambda each: each.code == "exit-code", default=None):
        return crash._replace(next=fix) if crash.code == "exit-code" else crash
    return Reason("failed", one_line(failed.get("message") or failed.get("reason") or "no reason was given"), fix)


def crashes(pods: Sequence[Manifest], logs: str) -> Iterator[Reason]:
    """The likeliest cause first: a bad GPU, lack of memory, then whichever ended first in the latest attempt."""
    for pod in pods:
        if (status := pod.get("status", {})).get("reason") == "Evicted":
            fix = "ask for more `memory` or `ephemeralStorage`, whichever ran out"
            yield Reason("evicted", f"its node evicted {pod_title(pod)}: {one_line(status.get('message', ''))}", fix)
    ends = [
        # Containers restart one by one, and a peer's end in one attempt comes before the culprit's in the next.
        (end, container["name"], pod, _attempt_that_ended(container))
        for pod in pods
        for container in container_statuses(pod, sidecars=False)
        for end in [container.get("state", {}).get("terminated") or container.get("lastState", {}).get("terminated")]
        if end and end.get("exitCode")
    ]
    ends.sort(key=lambda e: (e[0].get("reason") != "OOMKilled", -e[3], e[0].get("finishedAt") or ""))
    for end, name, pod, _ in sorted(ends, key=lambda e: not health_fault(e[1], e[0])):
        who = pod_title(pod) if name == pod["spec"]["containers"][0]["name"] else f"step {name} of {pod_title(pod)}"
        if fault := health_fault(name, end):
            message = f"node {pod['spec'].get('nodeName')} failed the GPU health check of {pod_title(pod)}: {fault}"
            yield Reason(HEALTH_STEP, message, "put that node in its pool's `exclude`")
        elif name == HEALTH_STEP and '"/bin/sh"' in end.get("message", ""):
            message = f"the GPU health check of {pod_title(pod)} cannot start: the job's image has no /bin/sh"
            yield Reason("cannot-start", message, "use an image with a shell, or a pool without `healthCheck`")
        elif name == FETCH_STEP and end.get("reason") != "OOMKilled":
            what, cause, fix = fetch_failure(end.get("message", ""), logs)
            yield Reason("source", f"{pod_title(pod)} cannot fetch {what}: {one_line(cause)}", fix)
        else:
            role = "" if rank_of(pod) is not None else f"{pod['metadata']['labels'][names.ROLE]}."
            yield _crash(who, end, logs, f"{role}memory")


def health_fault(container: str, end: Manifest) -> str:
    """What the health check found, if this is its end. A GPU can be so broken that NVIDIA's runtime gives up first."""
    output = end.get("message", "")
    found = end["exitCode"] == UNHEALTHY or (end.get("reason") == "StartError" and "nvidia-container" in output)
    return (one_line(output) or "it gave no reason") if container == HEALTH_STEP and found else ""


def blames_the_job(reason: str, output: str) -> bool:
    """Whether a container would have ended like this on any node."""
    return reason == "OOMKilled" or bool(_OUT_OF_GPU_MEMORY.search(output))


def _attempt_that_ended(container: Manifest) -> int:
    return max(0, int(container.get("restartCount", 0)) - ("running" in container.get("state", ())))


def _crash(who: str, end: Manifest, logs: str, memory_key: str = "memory") -> Reason:
    output = end.get("message", "").strip()
    if output.endswith(SETUP_FAILED):
        who, output = f"the setup of {who}", output.removesuffix(SETUP_FAILED).strip()
    if end.get("reason") == "OOMKilled":
        fix = f"raise `{memory_key}`, or use fewer loader processes"
        return Reason("out-of-memory", f"{who} ran out of memory", fix)
    if _OUT_OF_GPU_MEMORY.search(output):
        return Reason("out-of-memory", f"{who} ran out of GPU memory", "use a smaller batch, or more accelerators")
    if end.get("reason") == "StartError" and '"/bin/sh"' in output:
        fix = "use an image with a shell, or set `logFiles: false` if the job needs one only for that"
        return Reason("cannot-start", f"{who} cannot start: its image has no /bin/sh", fix)
    last = f": {words}" if (words := _last_words(output)) else ""
    return Reason("exit-code", f"{who} ended with exit code {end['exitCode']}{last}", f"read {logs}")


def _last_words(output: str) -> str:
    """mpirun and torchrun close with a ruled notice of their own; the program's lines then have a rank in front."""
    lines = output.splitlines()
    if lines and _RULE.fullmatch(lines[-1]):
        lines = [line for line in lines if _OF_A_RANK.match(line)]
    return one_line(lines[-1]) if lines else ""


def rank_of(pod: Manifest) -> int | None:
    """A worker's index among its run's pods, counted through its slices; None for a launcher."""
    labels = pod["metadata"].get("labels", {})
    if labels.get(names.ROLE, PRIMARY_ROLE) != PRIMARY_ROLE:
        return None
    keys = (workload.index_label for workload in WORKLOADS)
    hosts = int(labels.get(names.SLICE_HOSTS, 0))
    return int(labels.get(names.SLICE, 0)) * hosts + next((int(labels[key]) for key in keys if key in labels), 0)


def pod_title(pod: Manifest) -> str:
    return f"the {pod['metadata']['labels'][names.ROLE]}" if (rank := rank_of(pod)) is None else f"rank {rank}"


def container_statuses(pod: Manifest, sidecars: bool = True) -> list[Manifest]:
    """Their statuses. A sidecar is killed when its pod ends, so its exit code means nothing."""
    status = pod.get("status", {})
    beside = {each["name"] for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy")}
    every = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return [container for container in every if sidecars or container["name"] not in beside]


def one_line(text: str) -> str:
    """A program's output must not be able to steer the terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in re.sub(r"\x1b\[[0-9;]*\w", "", text)).split())
    return line if len(line) <= 300 else f"{line[:297]}..."
