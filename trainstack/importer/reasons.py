"""Why a field may differ. A rule for a field that was changed or removed checks that nothing was lost by it."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from trainstack.accelerators.compute_domain import has_domain
from trainstack.accelerators.gpudirect_variants import DAEMON_IMAGE
from trainstack.cluster import names
from trainstack.hardware.labels import HOSTNAME
from trainstack.importer.addresses import Addresses, first_pod_labels
from trainstack.importer.fields import BESIDE, MAIN, SIDECAR, Fields, Place
from trainstack.importer.hardware import ANNOTATIONS, FOLDERS
from trainstack.importer.objects import DEFAULT_CONTAINER, at, number, without_own_name
from trainstack.importer.placement import required_expressions, selects
from trainstack.importer.stand_ins import STAND_IN
from trainstack.importer.workloads.mpi_job import is_idle
from trainstack.importer.workloads.pytorch_job import OVERRIDDEN
from trainstack.objects.manifest import Manifest
from trainstack.plan.run import Run
from trainstack.spec.quantities import amount

Verdict = Literal["not carried over", "fault", "mended", "left out", "changed", "default"]
UNEXPLAINED: tuple[Verdict, str] = (
    "not carried over",
    "neither a job key nor `patch` can set this, so handle it by hand",
)


@dataclass(frozen=True)
class Context:
    original: Manifest
    before: Fields
    after: Fields
    run: Run
    addresses: Addresses
    faults: set[str]  # the texts that the job or the stack will be refused for


class Change(NamedTuple):
    place: Place
    before: Any
    after: Any
    context: Context

    @property
    def key(self) -> str:
        """What stands in the field's brackets."""
        return self.place.field.partition("[")[2].rpartition("]")[0]

    def was(self, field: str, role: str | None = None, container: str | None = None) -> Any:
        """Another field of the manifest: by default of the same container or pod."""
        return self.context.before.get(self._beside(field, role, container))

    def now(self, field: str, role: str | None = None, container: str | None = None) -> Any:
        place = self._beside(field, role, container)
        return self.context.after.get(place._replace(role="Worker") if place.role == "Master" else place)

    def _beside(self, field: str, role: str | None, container: str | None) -> Place:
        own = self.place
        return Place(own.role if role is None else role, own.container if container is None else container, field)

    def renewed(self) -> Any:
        renew = self.context.addresses.renewed
        return list(map(renew, self.before)) if isinstance(self.before, list) else renew(str(self.before))

    def from_elsewhere(self) -> bool:
        """Whether another role or container of the manifest had what this one now has."""

        def renew(text: str) -> str:
            return without_own_name(self.key, self.context.addresses.renewed(text))

        field = self.place.field
        had = (it for place, it in self.context.before.items() if place.field in (field, f"mpirun[-x {self.key}]"))
        return any(self.after in (it, isinstance(it, str) and renew(it)) for it in had)


class Rule(NamedTuple):
    how: str  # + added, - removed, ~ changed
    field: str  # a pattern, in which [ and ] stand for themselves
    verdict: Verdict
    reason: str
    when: Callable[[Change], object] = lambda change: True


def _faulty(c: Change) -> bool:
    texts = re.findall(r"[^'\"]+", repr(c.before)) if isinstance(c.before, dict | list) else [str(c.before)]
    undeclared = c.was(f"mounts[{c.key}].undeclared")
    return bool(
        c.after == STAND_IN or undeclared or not c.context.faults.isdisjoint((*texts, *re.split("[=:]", c.key)))
    )


def _selects_own(c: Change) -> bool:
    return selects(c.before, first_pod_labels(c.context.original, c.place.role))


def _on_the_pool(c: Change) -> bool:
    pods = c.context.run.role("launcher" if c.place.role == "Launcher" else "worker")
    return pods is not None and not pods.pool.preexisting and pods.pool.labels.get(c.key) == c.before


def _is_required(c: Change) -> bool:
    """Whether a label has moved from the selector to the affinity."""
    key = c.key.removesuffix(" In")
    return bool(c.now(f"nodeAffinity[{key} In]") == [c.was(f"nodeSelector[{key}]")])


def _hosts(field: Callable[[str], Any]) -> set[str]:
    named = field("nodeName") or field(f"nodeSelector[{HOSTNAME}]")
    return {named} if named else set(field(f"nodeAffinity[{HOSTNAME} In]") or ())


def _hosts_joined(c: Change) -> bool:
    """The Workers lose nothing by it, and the Master only if it gains nodes."""
    was, now = _hosts(c.was), _hosts(c.now)
    return bool(c.was("replicas", "Master") and was and (was == now or (c.place.role == "Worker" and was < now)))


def _never_ended(c: Change) -> bool:
    """Whether a second container was a sidecar in all but name. The MPI operator ends its workers."""
    endless = re.search(r"\btensorboard\b.* --logdir|\bsleep inf|\btail -[fF]\b", " ".join(c.was("command") or ()))
    return c.before != BESIDE or bool(endless) or (c.context.original["kind"], c.place.role) == ("MPIJob", "Worker")


def _all_replicas(c: Change) -> int:
    """How many pods of the manifest trained."""
    count = sum(number(c.was("replicas", role, ""), 0) for role in ("Master", "Worker"))
    return count + bool(c.was("runLauncherAsWorker", "", "") or count == 0)


def _dispatched(c: Change) -> bool:
    """Whether the script that tells pod 0 from the others runs this command, or sets this variable."""
    script = (c.now("command") or [""])[-1]
    if c.place.field != "command":
        return f"export {c.key}={c.context.addresses.renewed(shlex.quote(str(c.before)))}\n" in script
    command = c.before or ["true"]
    for name, value in re.findall(r"^  export (\w+)=(.*)$", script, re.MULTILINE) if c.place.role == "Master" else ():
        command = [word.replace(f"$({name})", value.strip("'")) for word in command]
    return f"exec {c.context.addresses.renewed(shlex.join(command))}\n" in script


def _derived_ssh(c: Change) -> bool:
    return bool(c.now("wrapper", "Launcher", MAIN))


def _waited_for_workers(c: Change) -> bool:
    mounts = (place for place in c.context.before if place[:2] == c.place[:2] and place.field.endswith(".undeclared"))
    return c.place.role == "Launcher" and _derived_ssh(c) and c.now("runs") is None and any(mounts)


def _idle_master_only(c: Change) -> bool:
    return c.place.role == "Worker" and c.was("replicas", container="") == 0


def _same_mapping(c: Change) -> bool:
    slots = c.now("slotsPerWorker", "", "")
    return c.now("mpirun[map-by]") == f"ppr:{slots}:node" and c.before in ("slot", str(slots))


def _narrowed(c: Change) -> bool:
    terms = c.was("nodeAffinity") or []
    kept = required_expressions(terms)
    return (
        len(terms) > 1
        and kept != []
        and all(c.now(f"nodeAffinity[{it['key']} {it['operator']}]") == it.get("values", []) for it in kept)
    )


def _is_shm(c: Change) -> bool:
    replaced = c.was("mounts[/dev/shm].kind") in (None, "emptyDir") or c.was("mounts[/dev/shm].path") == "/dev/shm"
    return bool(replaced and c.now("mounts[/dev/shm].medium") == "Memory")


def _restarts_no_more(c: Change) -> bool:
    """For a PyTorchJob it is a choice that must survive, unless the operator ignored it in the pod template."""
    chosen = at(c.context.original, ("spec", "pytorchReplicaSpecs", c.place.role, "restartPolicy"))
    return c.after == "Never" or chosen not in ("Never", "ExitCode") or c.from_elsewhere()


def _is_shared(c: Change) -> bool:
    return c.from_elsewhere() and (c.place.field not in ("entrypoint", "command") or c.was("runs") is None)


def _is_wired(c: Change) -> bool:
    return any(c.key in wiring.env for wiring in c.context.run.primary.wirings)


def _claims_the_pools_domain(c: Change) -> bool:
    return has_domain(c.context.run.primary.pool) and len(c.before) == 1


def _of_the_fabric(c: Change) -> bool:
    field = c.place.field
    mount = field.rpartition("].")[0] + "].path"
    return bool(c.context.run.primary.pool.spec.fabric) and (
        DAEMON_IMAGE in f"{c.was('image')} {c.now('image')}"
        or (field.startswith("annotations[") and c.key.startswith(ANNOTATIONS))
        or (field.startswith("mounts[") and str(c.was(mount) or c.now(mount)).startswith(FOLDERS))
        or (field.startswith("mounts[") and c.key.startswith(FOLDERS))
    )


def _is_root(c: Change) -> bool:
    return not c.place.role


_ENV = r"env[(TRAINSTACK_\w+|PET_\w+|MASTER_(ADDR|PORT)|RANK|WORLD_SIZE|TORCH_DISABLE_SHARE_RDZV_TCP_STORE)]"
_IDS = r"securityContext\.(runAsUser|runAsGroup)"
_DEVICES = r"(requests|limits)[(.*/.*|hugepages.*)]"
_SAFE_POD = (
    r"enableServiceLinks|terminationMessagePolicy"
    r"|annotations[(karpenter.sh/do-not-disrupt|cluster-autoscaler.*|sidecar.istio.io/inject)]"
)
_NAMED = "a run is named after its job and a hash of its content, in the stack's namespace"
_INDEXED = "a multi-pod Job is Indexed: its pods reach each other by name and must all succeed"
_ELASTIC = "an elastic job has at most the `nodes` that preflight checked, and pod 0 hosts its rendezvous"
_RETRIES = "`retries` limits restarts of the whole job; failed pods are kept, and preemptions do not count"
_SSH = "trainstack runs sshd and waits for the workers; `ownSsh: true` leaves that to the image"
_POOL = "determined by the pool"
_CLAIMS = r"resources\.claims|resourceClaims"
_PLACEMENT = r"nodeName|nodeSelector[.*]|(node|pod|podAnti)Affinity.*|topologySpread[.*]"
_HOSTS = rf"nodeName|nodeSelector[{HOSTNAME}]|nodeAffinity[{HOSTNAME} In]"

# fmt: off
_RULES = (
    Rule("-~", ".*", "left out", "the launcher waits for the workers by itself", _waited_for_workers),
    Rule("+-~", ".*", "fault", "a placeholder or mistake, copied unchanged; `trainstack check` refuses it", _faulty),
    Rule("+-~", ".*", "mended", "there are no workers besides pod 0", _idle_master_only),
    Rule("+", ".*", "changed", "the launcher's ranks run on a worker",
         lambda c: c.place.role == "Worker" and c.was("runs", "Launcher", MAIN) and not c.was("runs", "Worker", MAIN)),
    Rule("+-~", "name|generateName|namespace", "changed", _NAMED, _is_root),
    Rule("-~", "name|namespace", "changed", "pod and main container names are derived from the run",
         lambda c: c.place.container in ("", MAIN)),
    Rule("~", r"command|env[.*]|mpirun[.*]", "changed", "host names follow the run's name",
         lambda c: c.renewed() == c.after),
    Rule("~", r"env[.*]|mpirun[-x .*]", "mended", "no shell expands it, so it named a directory that does not exist",
         lambda c: c.after == without_own_name(c.key.removeprefix("-x "), c.renewed())),
    Rule("+", r"(labels|annotations)[(trainstack|pulumi.com)/.*]", "default",
         "trainstack uses these to find and submit the run"),
    Rule("+", _SAFE_POD, "default", "autoscalers and Istio leave the pods alone, and a failure's log is kept"),
    Rule("+", _ENV, "default", "each pod gets its run name, rank and rendezvous address"),
    Rule("+", r"env[(JAX_\w+|SLURM_\w+|PYTHONUNBUFFERED)]|annotations[ray.io/overwrite-container-cmd]", "default",
         "each pod gets its run name, rank and rendezvous address"),
    Rule("+", r"env[(FI_\w+|NCCL_SOCKET_IFNAME|NVIDIA_VISIBLE_DEVICES)]|runtimeClassName", "default", _POOL,
         lambda c: not c.from_elsewhere()),

    # Counts and retries.
    Rule("~", "replicas", "changed", "every training pod is a worker, and pod 0 is the leader",
         lambda c: c.after == _all_replicas(c)),
    Rule("-", "runLauncherAsWorker", "changed", "the launcher's ranks run on a worker",
         lambda c: c.now("replicas", "Worker") == _all_replicas(c)),
    Rule("-", _DEVICES, "changed", "the launcher's ranks run on a worker",
         lambda c: _all_replicas(c) > number(c.was("replicas", "Worker", ""), 0) and c.place.role == "Launcher"
         and c.now(c.place.field, "Worker") == c.before),
    Rule("+", "completionMode|subdomain", "changed", _INDEXED),
    Rule("+", "completions", "changed", _INDEXED, lambda c: c.after == c.now("parallelism")),
    Rule("-", "completions", "changed", "1 is the default", lambda c: c.before == 1),
    Rule("-~", "subdomain|hostname", "changed", _INDEXED, lambda c: c.now("completionMode", "") == "Indexed"),
    Rule("~", "parallelism", "changed", "the job never ran more pods than this at once",
         lambda c: c.after == c.was("completions")),
    Rule("+", "backoffLimit|podFailurePolicy.rules|restartPolicy|elasticPolicy.maxRestarts", "default", _RETRIES),
    Rule("~", "backoffLimit", "changed", _RETRIES,
         lambda c: c.after >= number(c.before, 0) or c.was("elasticPolicy.maxRestarts") is not None),
    Rule("~", "restartPolicy", "changed", _RETRIES, _restarts_no_more),
    Rule("+", "activeDeadlineSeconds", "default", "the operator notices the job's deadline only when a pod changes",
         lambda c: c.after == c.was("activeDeadlineSeconds", "")),
    Rule("+", r"startupProbe\..*", "default", "KubeRay's probes wait for `setup`", lambda c: c.context.run.spec.setup),
    Rule("+~", "cleanPodPolicy", "default",
         "pods that still run at the end are deleted, and the others keep their logs",
         lambda c: c.after == "Running"),
    Rule("~", "ttlSecondsAfterFinished", "mended", "with a shorter time, the MPI operator may run a finished job again",
         lambda c: c.after > c.before),
    Rule("+~", "nprocPerNode", "default", "`processes` is one for each GPU, or else 1",
         lambda c: c.before in (None, "gpu", "cpu") and c.was("elasticPolicy.nProcPerNode") is None),
    Rule("+-", "nprocPerNode|elasticPolicy.nProcPerNode", "changed", "the field has moved",
         lambda c: str(c.was("elasticPolicy.nProcPerNode")) == c.now("nprocPerNode")),
    Rule("+-~", r"elasticPolicy(\.(m..Replicas|metrics|rdzvBackend|rdzvHost|rdzvPort))?", "changed", _ELASTIC,
         lambda c: c.now("elasticPolicy.maxReplicas") == c.now("replicas", "Worker")),
    Rule("-", "suspend", "changed", "Kueue suspends queued jobs itself; other jobs start at the next `pulumi up`"),

    # Resources.
    Rule("+", r"requests[(cpu|memory)]", "default", "a container that asks for nothing is the first to be evicted"),
    Rule("-~", r"(requests|limits)[.*]", "changed", "0 is the same as not setting it", lambda c: amount(c.before) == 0),
    Rule("-~", _DEVICES, "mended", "an empty count is filled in from the machine type", lambda c: c.before == ""),
    Rule("+~", _DEVICES, "mended", "a device's request and limit must be equal",
         lambda c: c.after == (c.was(f"limits[{c.key}]") or c.was(f"requests[{c.key}]"))),
    Rule("+-", r"\w+[aws.amazon.com/neuron(device)?]", "mended", "neurondevice is now called neuron",
         lambda c: c.was("limits[aws.amazon.com/neurondevice]") == c.now("limits[aws.amazon.com/neuron]")),
    Rule("~", r"(requests|limits)[.*]", "changed", "all pods get the larger of the Master's and the Worker's",
         lambda c: c.from_elsewhere() and c.was("runs", "Master") and (amount(c.after) or 0) > (amount(c.before) or 0)),
    Rule("+-~", r"ports[.*]", "changed", "declaring a container port has no effect on networking",
         lambda c: "hostPort" not in (c.before or {})),

    # Placement.
    Rule("+-", r"nodeSelector[.*]|nodeAffinity[.* In]", "changed", "the pool lacks this selector, so `require` has it",
         _is_required),
    Rule("+-~", _HOSTS, "changed", "any pod may be on the nodes that the Master or the Workers named", _hosts_joined),
    Rule("+", _PLACEMENT, "changed", "pod 0 is a worker too, and runs on the workers' nodes",
         lambda c: c.place.role == "Master"
         and (c.was(c.place.field, "Worker") or (HOSTNAME in c.key and _hosts(c.was)))),
    Rule("+", r"(nodeSelector|tolerations)[.*]", "default", _POOL),
    Rule("-", r"nodeSelector[.*]", "changed", "every node of the pool has this label", _on_the_pool),
    Rule("-", r"tolerations[.*]", "changed", "the pool's toleration covers it",
         lambda c: c.now(f"tolerations[{re.split('[=:]', c.key)[0]}:NoSchedule]") and c.key.endswith(":NoSchedule")),
    Rule("-", "nodeName", "changed", "the pool is that node", lambda c: c.now(f"nodeSelector[{HOSTNAME}]") == c.before),
    Rule("+-", r"nodeAffinity([.*])?", "changed",
         "alternative terms are merged if possible; otherwise the first is used", _narrowed),
    Rule("~", r"pod(Anti)?Affinity[.*]", "changed", "the rule is about this run's pods, not those of others",
         _selects_own),
    Rule("-", r"topologySpread[.*]", "changed", "`onePerNode` keeps the pods apart",
         lambda c: c.key == HOSTNAME and _selects_own(c) and c.now(f"podAntiAffinity[{HOSTNAME}]")),
    Rule("+", r"podAntiAffinity[.*]", "changed", "`onePerNode` keeps the pods apart",
         lambda c: c.was(f"topologySpread[{HOSTNAME}]") or c.was("hostNetwork")),
    Rule("-", r"(node|pod|podAnti)Affinity.*", "changed", "the launcher runs in the workers' pool",
         lambda c: c.place.role == "Launcher" and c.before == c.was(c.place.field, "Worker")),
    Rule("+~", "dnsPolicy", "mended", "with hostNetwork, cluster DNS names resolve only with this policy",
         lambda c: c.after == "ClusterFirstWithHostNet"),
    Rule("-~", _PLACEMENT, "not carried over",
         "all pods share the same placement rules, and this one could leave some unschedulable",
         lambda c: c.was("replicas", "Master", "") and c.before != c.was(
             c.place.field, "Worker" if c.place.role == "Master" else "Master")),
    Rule("~", "priorityClassName", "changed", "priority class names are prefixed with the stack's name",
         lambda c: c.context.run.spec.priority == c.before),
    Rule("-", rf"labels[{names.QUEUE}]", "changed", "Kueue reads the job's label",
         lambda c: c.now(c.place.field, "") == c.before),
    Rule("+", rf"labels[{names.QUEUE}]", "default", "the job's queue, or the stack's default one"),

    # Storage.
    Rule("+-~", r"mounts[/dev/shm]\.(kind|medium|path|type)", "mended", "each pod has shared memory of its own",
         _is_shm),
    Rule("+", r"mounts[.*]\.(option[implicit-dirs]|hostNetworkPodKSA)|annotations[gke-gcsfuse/.*]", "default",
         "a bucket is mounted with implicit-dirs and the pod's identity, and its sidecar has no limits"),
    Rule("+", r"files[/job/.*]", "default", "the job's files are at /job too"),
    Rule("-", r"files[.*]\.lineEnds", "changed", "a job's text files use LF line endings"),
    Rule("-", r"files[.*]\.mode", "changed", "any user of the container may read and execute a job's files"),
    Rule("-", r"volumes[.*]", "left out", "no container mounts it"),

    # MPI.
    Rule("~", "apiVersion", "mended", "trainstack runs this version of the operator"),
    Rule("-", "mainContainer", "left out", "the first container is the main one"),
    Rule("+", r"wrapper|env[(OMPI|PRTE)_MCA_.*]", "changed", _SSH),
    Rule("+", "launcherCreationPolicy", "default", "the launcher starts once the workers are ready"),
    Rule("+-~", "sshAuthMountPath", "changed", _SSH, _derived_ssh),
    Rule("+~", "command", "changed", _SSH,
         lambda c: c.place.role == "Worker" and _derived_ssh(c) and is_idle(c.before)),
    Rule("-", "entrypoint", "changed", _SSH, lambda c: c.place.container == MAIN and _derived_ssh(c)),
    Rule("+", r"mpirun[.*]", "default", "mpirun gets the usual options, and passes on the job's variables"),
    Rule("-~", r"mpirun[(map-by|N)]", "changed", "this puts the same ranks on each worker", _same_mapping),
    Rule("-", r"mpirun[mca plm_rsh_no_tree_spawn]", "changed", _SSH,
         lambda c: c.now("env[OMPI_MCA_plm_rsh_no_tree_spawn]") == c.before),
    Rule("~", r"mpirun[-x .*]", "changed", "the ranks get their pod's value",
         lambda c: c.before == "the launcher's" and c.after == c.now(f"env[{c.key[3:]}]", "Worker")),
    Rule("+", "workingDir", "changed", "mpirun uses the workers' working directory",
         lambda c: str(c.was("mpirun[wdir]", "Launcher", MAIN)).rstrip("/") == c.after),
    Rule("~", r"mpirun[wdir]|workingDir|mounts[.*]\.path", "changed", "the trailing / is not needed",
         lambda c: c.before.rstrip("/") == c.after),

    # One template, and one set of keys, for all of a job's pods and containers.
    Rule("-~", rf"env[({'|'.join(OVERRIDDEN)})]", "left out", "the operator overrode it, and trainstack sets it",
         lambda c: c.was("replicas", "Master", "")),
    Rule("+~", r"command|env[.*]", "changed", "pod 0 runs the Master's command, and the others the Worker's",
         _dispatched),
    Rule("+-", _IDS, "changed", "`runAs` is set for the whole pod",
         lambda c: c.now(c.place.field, container="") == (c.before if c.after is None else c.after)),
    Rule("+", "libraryPath", "default", "GKE's GPU driver is added to the image's library path"),
    Rule("~", r"env[LD_LIBRARY_PATH]|mpirun[-x LD_LIBRARY_PATH]", "changed", "GKE's GPU driver is added to it",
         lambda c: str(c.after).startswith(f"{c.before}:")),
    Rule("+", r"securityContext.capabilities.add", "default", "RDMA must lock memory",
         lambda c: c.after == ["IPC_LOCK"]),
    Rule("~", r"securityContext.capabilities.add", "changed", "capabilities are written without the CAP_ prefix",
         lambda c: [name.upper().removeprefix("CAP_") for name in c.before] == c.after),
    Rule("~", "runs", "changed",
         "a sidecar starts before the init steps, is started again if it exits, and is ended with the main container",
         lambda c: c.after == SIDECAR and c.before != "before it" and _never_ended(c)),
    Rule("~", "runs", "not carried over",
         "it is now a sidecar, which is ended with the main container and restarted if it exits; "
         "move whatever it must finish to the end of `command`",
         lambda c: c.after == SIDECAR and c.before == BESIDE),
    Rule("-", rf"annotations[{DEFAULT_CONTAINER}]", "left out",
         "the others are sidecars, which end with the main container"),
    Rule("+", ".*", "default", "the job's settings apply to all its pods and containers", _is_shared),

    # Hardware that the pool wires.
    Rule("+", r"profile|librariesFirst|env[PJRT_DEVICE]|annotations[.*exclusive-topology]", "default", _POOL),
    Rule("+", rf"{_CLAIMS}|pod(Anti)?Affinity.*", "default", _POOL,
         lambda c: any(wiring.affinity for wiring in c.context.run.primary.wirings)),
    Rule("+", ".*", "default", _POOL, _is_wired),
    Rule("-~", _CLAIMS, "changed", "the pods claim their pool's ComputeDomain", _claims_the_pools_domain),
    Rule("+-~", ".*", "changed", "the pool's fabric sets up GPUDirect", _of_the_fabric),
)
# fmt: on
_PATTERNS = [re.compile(rule.field.replace("[", r"\[").replace("]", r"\]")) for rule in _RULES]


def explain(change: Change) -> tuple[Verdict, str]:
    how = "+" if change.before is None else "-" if change.after is None else "~"
    for rule, pattern in zip(_RULES, _PATTERNS, strict=True):
        if how in rule.how and pattern.fullmatch(change.place.field) and rule.when(change):
            return rule.verdict, rule.reason
    return UNEXPLAINED
