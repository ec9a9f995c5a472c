"""The codes of a stack's problems, which are public: `ignore` and scripts name them. docs/checks.md is made from this.

`import` and `promote` have further codes of their own.
"""

from typing import NamedTuple

from trainstack.messages.problems import Severity


class Code(NamedTuple):
    severity: Severity
    meaning: str
    is_reminder: bool = False  # of a rule that the stack may well keep, out of preflight's sight


def _error(meaning: str) -> Code:
    return Code("error", meaning)


def _warning(meaning: str) -> Code:
    return Code("warning", meaning)


def _reminder(meaning: str) -> Code:
    return Code("warning", f"{meaning} This is only a reminder.", is_reminder=True)


GROUPS: dict[str, dict[str, Code]] = {
    "Files": {
        "unreadable": _error("A file cannot be read, or is not text."),
        "syntax": _error("A file is not one YAML mapping."),
        "duplicate-key": _error("A key is set twice."),
        "unknown-key": _error("A key is not known, in a file or under `patch`."),
        "missing-key": _error("A required key is absent."),
        "invalid-value": _error("A value has the wrong type, form or unit."),
        "too-large": _error("A file, folder, sweep, value or set of annotations exceeds its size limit."),
        "job-folder": _error("A job's folder has a bad name, or not exactly one job file."),
        "link": _error("A symbolic link points outside the job's folder."),
        "missing-input": _error("The program gives no value for an `{input: NAME}`, or a command does not know it."),
        "unused-input": _error("The program gives an input that the stack does not use."),
        "nested-secret": _error("A Pulumi secret is nested in another value, so it would end up in Pulumi's state."),
        "unset-secret": _error("A secret's config key is unset, or in clear text."),
        "workload": _error("A key cannot work with the job's `workload`."),
        "todo": _error("A job still has an entry under `todo`, where `import` lists what it could not keep."),
        "unread-environment": _error(
            "Something is missing that may be in an ESC environment, which only Pulumi reads."
        ),
        "unused-config": _warning("A `trainstack:` key has no effect: it is unknown, or is not below `config`."),
        "unused-override": _warning("An override names a job that does not exist."),
    },
    "Fit": {
        "node-fit": _error("A pod asks for more of a resource than one node has for pods."),
        "pool-size": _error("A run's pods do not all fit in the pool at its maximum size."),
        "launcher-fit": _error("The workers leave no room for the MPI launcher, or Ray's head or submitter."),
        "too-small": _error("A pod has less cpu or memory than Ray's own processes need."),
        "neuron-count": _error("Neuron cannot allocate this number of devices, or needs its scheduler to do so."),
        "tpu-slice": _error("A pool or a job does not have whole TPU slices of a shape that exists."),
        "gpu-sharing": _error("A pool cannot share its GPUs as it says, or a pod asks for several parts of them."),
        "elastic-size": _warning("An elastic job can start, but can never reach `nodes`."),
        "hugepages": _error("Hugepages are not whole pages, or Karpenter would launch no node for them."),
        "small-limit": _warning("A cpu or memory limit is so small that its unit is probably wrong."),
        "short-deadline": _warning("A `deadline` without a unit is so short that it is probably meant as hours."),
        "shared-memory": _warning("`/dev/shm` is too small, is not in memory, or is larger than the pod's memory."),
        "quota": _error("A run needs more than its queue can ever admit."),
        "deadlock": _warning("Runs that fit one at a time can each get only some of their pods, and wait forever."),
    },
    "Placement": {
        "no-such-node": _error("`require` names a label or value that the pool's nodes do not have."),
        "class-selector": _error("A job selects a label that GKE refuses beside a compute class."),
        "undeclared-label": _warning("`require` names a label that an existing pool does not declare."),
        "topology": _error("A pool's `domains` would keep it from growing, or Kueue could not place a run in them."),
        "queued-provisioning": _error("A run would never get the nodes of a pool with `queuedProvisioning`."),
        "placement-group": _reminder("A pool has a placement group, and reservations that may be Capacity Blocks."),
        "excluded-node": _warning("`exclude` names no node of its pool, or a job's pods could land on one."),
        "system-priority": _error("A job uses one of Kubernetes' own priorities."),
        "cluster-version": _error("The cluster's declared version lacks something that is used."),
        "injected-proxy": _warning("Istio's proxy is turned on for training pods."),
    },
    "Names and references": {
        "unknown-name": _error("A pool, machine, volume, secret, key, queue, priority, job or code does not exist."),
        "name-length": _error("A name derived from the job's would be longer than 63 characters."),
        "name-taken": _error("A container, volume or claim has a name that is reserved or used twice."),
        "reserved-label": _error("A label or annotation is one that trainstack, Pulumi or a controller relies on."),
        "cycle": _error("Base files inherit from each other, or jobs wait for each other through `after` or `needs`."),
        "pull-secret": _error("A pull secret does not have a Docker registry secret's type."),
    },
    "Commands and ranks": {
        "no-command": _error("An MPI or Ray job has nothing to run, or a job has `setup` but no command."),
        "missing-file": _error("A path under `/job` is not in the job's folder, or cannot be executed."),
        "relative-path": _warning("A file of the job's folder is named without `/job`, where it is mounted."),
        "no-shell": _warning("A command uses shell syntax, but does not run in a shell."),
        "undefined-variable": _error("`$(NAME)` names no earlier variable, or a value extends itself as `$PATH` does."),
        "unexpanded-variable": _warning("`$NAME` is used where no shell expands it."),
        "plain-secret": _warning("A job contains what looks like a credential in plain text."),
        "open-dashboard": _warning("Ray's dashboard has no token, so any pod of the cluster can use it."),
        "ranks": _error("Ranks, slots, node counts or the rendezvous contradict the job's size."),
        "script-ranks": _warning(
            "A script in the job's folder has ranks or node counts that contradict the job's size."
        ),
        "idle-accelerators": _warning("Some accelerators get no process, or the pods train independently."),
        "shared-accelerators": _warning("Several ranks share one GPU, which NCCL refuses."),
        "node-cores": _warning("A launcher starts one process per core of the node, but the pod has fewer cores."),
        "split-option": _error("An option of mpirun and its values are not separate list items."),
        "launcher-only": _warning("The ranks need a file, package, mount or variable that only the MPI launcher has."),
        "permissions": _warning("The pod's user or capabilities do not allow what it must read, write or do."),
        "gpu-feature": _error("A config enables a feature that the pool's GPUs are too old for."),
        "wrong-hardware": _warning("An image's name or a flag is for another kind or generation of accelerator."),
        "driver-path": _warning("A command sets a library path that leaves out the platform's GPU driver."),
        "needs-nvidia": _error("An NCCL test has no NVIDIA or AMD GPUs."),
        "axolotl-config": _error("Axolotl's config is missing or ambiguous, or breaks preprocessing or resuming."),
    },
    "Fabric": {
        "efa-zone": _error("A job that uses EFA could be spread over several zones."),
        "efa-security-group": _warning("The nodes' security group may not allow outbound EFA traffic."),
        "efa-subnet": _reminder("Nodes with EFA need private subnets, which preflight cannot verify."),
        "tcp-fallback": _warning("The machine has a fast fabric, and a job across nodes would not use it."),
        "fabric-env": _warning("A variable contradicts the pod's devices or network."),
    },
    "Storage": {
        "not-mounted": _error("`output` or a benchmark's input is not on a mount, or `output` is read-only."),
        "mount-path": _error("A mount hides a path that the pod needs."),
        "access-mode": _error("A claim cannot attach to all the pods that mount it."),
        "same-file-system": _error("A pod mounts two volumes of one file system, and their options differ."),
        "may-not-attach": _warning("A single-node claim works only while the pods that mount it share a node."),
        "host-path": _warning("A host path is assumed to be the same on several nodes, or to exist on a new one."),
        "output-not-durable": _warning("`output` is lost with the pod or node, or cannot hold checkpoints."),
        "spot-checkpoint": _warning("A job on spot capacity has no output that outlives its node."),
        "gcsfuse": _warning("A bucket mount would limit the pod's disk, use the node's identity, or deny writes."),
        "volume-platform": _error("The platform has no driver for a kind of volume."),
        "disposable": _error("Deleting a disposable namespace would delete something that must be kept."),
        "needs": _error("A job cannot read the directory that it `needs`, or the variable for it is taken."),
        "other-node": _warning("The directory that a job `needs` may not be reachable from its node."),
        "resume": _error("`resume` does not identify one directory. It is only a warning if the run is unknown."),
    },
    "Pools": {
        "provisioner": _error("A pool's provisioner is missing, or does not suit its platform, machine or capacity."),
        "fabric": _error("A pool's `fabric` or `computeDomain` does not suit its machine, provisioner or job."),
        "no-efa": _error("A pool asks for EFA, and its machine has none."),
        "region": _error("The region is needed and is missing or unknown, or a zone is outside it."),
        "pool-label": _error("A pool's label or taint is forbidden, or contradicts the pool."),
        "no-effect": _warning("`healthCheck` or `dcgm` is on where it can do nothing."),
        "pool-overlap": _error("One existing pool's selector also matches another's nodes."),
    },
    "The keeper": {
        "keeper-node": _error("The keeper's `nodeSelector` names a pool that is tainted or has no nodes."),
        "keeper-queue": _reminder("A queue called `default` takes the keeper's pod, if Kueue manages plain pods."),
    },
    "Patches": {
        "patch": _error("`patch` changes a field that preflight checks, or makes an object that cannot run."),
        "patch-risk": _warning(
            "`patch` undoes a default that prevents a known failure, or needs what the stack cannot see."
        ),
    },
    "Teams that share a cluster": {
        "team-scope": _error("A team's stack has no queue, or sets or needs something only the platform can."),
        "policy-loosened": _error("A team's policy allows what its platform's forbids."),
        "platform-differs": _error("A team's new runs rely on settings that the platform has not deployed."),
    },
    "Policy": {
        "policy-digest": _error("An image is not pinned by digest."),
        "policy-registry": _error("An image is from a registry that is not allowed."),
        "policy-privileged": _error("A pod is privileged, or has the means to become so."),
        "policy-host-network": _error("A pod uses the node's network."),
        "policy-host-path": _error("A pod mounts the node's files."),
        "policy-one-off": _error("`trainstack run` is used on a stack that does not allow one-off runs."),
        "policy-cost": _error("The runs can exceed the hourly cost cap, or their price is unknown."),
    },
    "The real cluster (`trainstack check --live`)": {
        "live-unreachable": _error("The cluster does not answer, or does not accept the credentials."),
        "live-missing": _error("Something that is declared present, or that a volume or pool needs, is absent."),
        "live-mismatch": _error("Nodes, a claim, a class or the namespace differ so that a job cannot run."),
        "live-rights": _error("The user lacks a permission that `pulumi up` needs."),
        "live-version": _warning("The cluster's version is not the declared one."),
        "live-nodes": _warning("An existing pool has fewer usable nodes than it declares, or the keeper has none."),
        "live-busy": _warning("A run fits its pool, but not the pool's free capacity right now."),
        "live-unverified": _warning("A check was skipped because the user lacks permission to read something."),
    },
    "Runs in the cluster (`pulumi preview` and `up`)": {
        "held": _warning("A run or a removal waits for another run to end."),
        "stops-run": _warning("This update stops an active run, as `onEdit: restart` allows."),
        "withdrawn": _warning("This update deletes runs that have not started. Restoring their files resubmits them."),
        "gone": _warning("A run has left the cluster, and is not submitted again."),
        "stale": _warning("A job's result is older than the result of a job in its `after` list."),
        "other-state": _warning("The cluster has the stack, or runs of it, that Pulumi's state does not have."),
        "renamed": _warning("A job was renamed, so its training is repeated."),
        "in-use": _error("An active run relies on something that is changed or removed."),
        "pool-shrunk": _reminder("An active run needs more accelerators than its pool now has."),
        "deletes-data": _error("The change would delete a claim or namespace that was deployed as disposable."),
        "handed-over": _warning("An object that the stack created is now marked `existing`, so the update deletes it."),
        "claim-changed": _error("A claim's class, access or source is changed."),
        "foreign": _error("An object of this name exists, and the stack did not create it."),
        "shared-name": _error("Another stack has an object of this name in the namespace."),
    },
}

CODES = {name: code for codes in GROUPS.values() for name, code in codes.items()}
