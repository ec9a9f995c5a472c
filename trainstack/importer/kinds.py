"""From a manifest to a draft, by its kind."""

import math

from trainstack.importer.addresses import first_pod_labels
from trainstack.importer.draft import Draft, move
from trainstack.importer.master import joined
from trainstack.importer.mpi import take_mpi
from trainstack.importer.objects import POD, at, main_container, number, renamed, templates
from trainstack.importer.pods import take_pod
from trainstack.objects.manifest import Manifest
from trainstack.recipes.base import RENDEZVOUS_PORT


def translate(draft: Draft) -> None:
    """Gives the draft all its keys but the pool."""
    kind = draft.source.kind
    _rename_mentions(draft)
    spec = draft.rest["spec"]
    {"Job": _take_batch, "PyTorchJob": _take_pytorch, "MPIJob": take_mpi}[kind](draft)
    policy = spec if kind == "Job" else spec.get("runPolicy", {})
    move(policy, draft.keys, activeDeadlineSeconds="deadline", ttlSecondsAfterFinished="keep")
    if "queue" in draft.keys:
        policy.pop("suspend", None)
    del draft.rest["apiVersion"], draft.rest["kind"]


def _rename_mentions(draft: Draft) -> None:
    """Main containers get fixed names, and Kubernetes refuses a pod that refers to one by another."""
    kind = draft.source.kind
    for role, path in templates(draft.rest).items():
        holder = at(draft.rest, path[:-1])
        new = {"Job": "main", "PyTorchJob": "pytorch"}.get(kind, role.lower())
        holder |= renamed(holder, main_container(kind, holder["template"])["name"], new)


def _take_batch(draft: Draft) -> None:
    keys, spec = draft.keys, draft.rest["spec"]
    nodes, completions = spec.pop("parallelism", 1), spec.pop("completions", None)
    if isinstance(nodes, int) and isinstance(completions, int):
        nodes = min(nodes, completions)
    keys |= {"kind": "batch", "nodes": nodes, "completions": None if completions == nodes else completions}
    indexed = spec.pop("completionMode", None) == "Indexed"
    keys["indexed"] = (indexed and nodes == 1 and not keys["completions"]) or None
    if indexed or nodes != 1 or keys["completions"]:
        # Its pods get names of their own.
        for key in ("hostname", "subdomain"):
            spec["template"]["spec"].pop(key, None)
    _take_retries(keys, spec)
    take_pod(draft, spec["template"], "main", first_pod_labels(draft.source.body, POD))


def _take_pytorch(draft: Draft) -> None:
    keys, spec = draft.keys, draft.rest["spec"]
    roles = spec["pytorchReplicaSpecs"]
    master, worker = roles.pop("Master", None), roles.pop("Worker", None)
    if master and worker and worker.get("replicas") == 0:
        worker = None
    counts = [role.get("replicas", 1) for role in (worker, master) if role]
    placeholders = [count for count in counts if isinstance(count, str)]
    keys |= {"kind": "pytorch", "nodes": placeholders[0] if placeholders else sum(counts)}
    template = joined(master["template"], worker and worker["template"]) if master else worker["template"]
    roles["Worker"] = {"template": template}
    restart = (worker or master).get("restartPolicy")
    keys["restartPolicy"] = restart if restart in ("Never", "ExitCode") else None

    policy, elastic = spec.get("runPolicy", {}), spec.get("elasticPolicy")
    processes = spec.pop("nprocPerNode", (elastic or {}).pop("nProcPerNode", None))
    keys["processes"] = None if processes in ("gpu", "cpu") else processes
    clean = policy.pop("cleanPodPolicy", None)
    keys["cleanPodPolicy"] = None if clean == "Running" else clean
    _take_retries(keys, policy)
    if elastic is not None:
        least = elastic.pop("minReplicas", elastic.get("maxReplicas", keys["nodes"]))
        keys["minNodes"] = min(least, number(keys["nodes"], least)) if isinstance(least, int) else least
        move(elastic, keys, maxRestarts="retries")
        for key in ("maxReplicas", "metrics", "rdzvBackend", "rdzvHost", "rdzvPort"):
            elastic.pop(key, None)
    take_pod(draft, template, "pytorch", first_pod_labels(draft.source.body, "Worker" if worker else "Master"))
    if master:
        keys["env"] = _from_the_operator(keys) | keys.get("env", {})


def _from_the_operator(keys: Manifest) -> Manifest:
    """The variables that a Master brought, where the job would not have them, or not with that meaning."""
    env = {}
    if keys.get("minNodes"):
        env = {"MASTER_ADDR": "$(TRAINSTACK_LEAD)", "MASTER_PORT": str(RENDEZVOUS_PORT)}
        env |= {"RANK": "$(TRAINSTACK_INDEX)", "WORLD_SIZE": "$(TRAINSTACK_NODES)"}
    if keys["processes"] not in (None, 1) and "WORLD_SIZE" in str(keys):
        env["WORLD_SIZE"] = "$(TRAINSTACK_WORLD_SIZE)"
    return env


def _take_retries(keys: Manifest, policy: Manifest) -> None:
    """Kubernetes counts every pod's failure, and `retries` counts the job's."""
    limit = policy.pop("backoffLimit", None)
    keys["retries"] = math.ceil(limit / max(1, number(keys["nodes"], 1))) if isinstance(limit, int) else limit
