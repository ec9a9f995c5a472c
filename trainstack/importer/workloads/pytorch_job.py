"""A PyTorchJob becomes a pytorch job. Its Master and Worker are joined in one template, and pod 0 plays the Master."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from trainstack.importer.addresses import END, LEAD, RUN, START, Rules, first_pod_labels, lead_rules
from trainstack.importer.defects import Defect
from trainstack.importer.draft import Draft, move
from trainstack.importer.objects import at, main_container, number, templates, words
from trainstack.importer.placement import place_as_workers
from trainstack.importer.pods import take_pod
from trainstack.importer.sources import Source
from trainstack.importer.workloads.base import Importer, take_retries
from trainstack.objects.manifest import Manifest
from trainstack.recipes.base import RENDEZVOUS_PORT
from trainstack.spec.document import KeyPath
from trainstack.spec.quantities import amount
from trainstack.workloads.pytorch_job import PyTorchJob

# With a Master the operator appends these, and so overrides the manifest's own.
OVERRIDDEN = ("MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NODE_RANK")


class PyTorchJobImporter(Importer):
    workload = PyTorchJob

    def container_name(self, role: str) -> str:
        return "pytorch"

    def take(self, draft: Draft) -> None:
        keys, spec = draft.keys, draft.rest["spec"]
        roles = spec["pytorchReplicaSpecs"]
        master, worker = roles.pop("Master", None), roles.pop("Worker", None)
        if master and worker and worker.get("replicas") == 0:
            worker = None
        counts = [role.get("replicas", 1) for role in (worker, master) if role]
        placeholders = [count for count in counts if isinstance(count, str)]
        keys |= {"kind": "pytorch", "nodes": placeholders[0] if placeholders else sum(counts)}
        template = _joined(master["template"], worker and worker["template"]) if master else worker["template"]
        roles["Worker"] = {"template": template}
        restart = (worker or master).get("restartPolicy")
        keys["restartPolicy"] = restart if restart in ("Never", "ExitCode") else None

        policy, elastic = spec.get("runPolicy", {}), spec.get("elasticPolicy")
        processes = spec.pop("nprocPerNode", (elastic or {}).pop("nProcPerNode", None))
        keys["processes"] = None if processes in ("gpu", "cpu") else processes
        clean = policy.pop("cleanPodPolicy", None)
        keys["cleanPodPolicy"] = None if clean == "Running" else clean
        take_retries(keys, policy)
        if elastic is not None:
            least = elastic.pop("minReplicas", elastic.get("maxReplicas", keys["nodes"]))
            keys["minNodes"] = min(least, number(keys["nodes"], least)) if isinstance(least, int) else least
            move(elastic, keys, maxRestarts="retries")
            for key in ("maxReplicas", "metrics", "rdzvBackend", "rdzvHost", "rdzvPort"):
                elastic.pop(key, None)
        take_pod(draft, template, "pytorch", first_pod_labels(draft.source.body, "Worker" if worker else "Master"))
        if master:
            keys["env"] = _from_the_operator(keys) | keys.get("env", {})

    def host_rules(self, job: Source) -> Rules:
        name, roles = re.escape(job.name), job.body["spec"]["pytorchReplicaSpecs"]
        if "Master" not in roles:
            return [(rf"{START}{name}-worker-0{END}", LEAD), (rf"{START}{name}-worker-(?=[\d$])", f"{RUN}-worker-")]
        # The Master becomes worker 0, which moves the others up by one.
        workers = min(number(at(roles, ("Worker", "replicas")), 1), 100)
        moved = ((rf"{START}{name}-worker-{index}{END}", f"{RUN}-worker-{index + 1}") for index in range(workers))
        return [(rf"{START}{name}-master-0{END}", LEAD), *moved, *(lead_rules(job) if "Worker" in roles else ())]

    def defects(self, job: Manifest) -> Iterator[Defect]:
        path: KeyPath = ("spec", "pytorchReplicaSpecs", "Worker", "replicas")
        if at(job, path) == 0:
            yield Defect("zero-workers", path, "is 0, which the operator does not honour", "the job has one pod")
        for path in templates(job).values():
            template = at(job, path)
            if (main := main_container(job["kind"], template))["name"] != "pytorch":
                here = (*path, "spec", "containers", template["spec"]["containers"].index(main), "name")
                message = f"is {main['name']}, but the operator accepts only a container named pytorch"
                yield Defect("container-name", here, message, "it is named pytorch")


def _from_the_operator(keys: Manifest) -> Manifest:
    """The variables that the operator sets for a job with a Master, where ours would be missing or differ."""
    env = {}
    if keys.get("minNodes"):
        env = {"MASTER_ADDR": "$(TRAINSTACK_LEAD)", "MASTER_PORT": str(RENDEZVOUS_PORT)}
        env |= {"RANK": "$(TRAINSTACK_INDEX)", "WORLD_SIZE": "$(TRAINSTACK_NODES)"}
    if keys["processes"] not in (None, 1) and "WORLD_SIZE" in str(keys):
        env["WORLD_SIZE"] = "$(TRAINSTACK_WORLD_SIZE)"
    return env


def _joined(master: Manifest, worker: Manifest | None) -> Manifest:
    """A template with all that either has, and the larger resources. Otherwise the Worker's fields win."""
    for each in (master, worker or {}):
        for container in at(each, ("spec", "containers")):
            container["env"] = [it for it in container.get("env", ()) if it["name"] not in OVERRIDDEN]
    if worker is None:
        return master
    place_as_workers(master["spec"], worker["spec"])
    template: Manifest = _merged(master, worker, "")
    for key in ("containers", "initContainers"):
        leads, others = ({it["name"]: it for it in each["spec"].get(key, ())} for each in (master, worker))
        for container in template["spec"].get(key, ()):
            name = container["name"]
            # A step that waits for the Master must not hold up the pod that now is the Master.
            once = key == "initContainers" and "restartPolicy" not in container
            lead, other = (each.get(name, {"command": ["true"]} if once else container) for each in (leads, others))
            if "command" in lead and "command" in other and (script := _either(lead, other)):
                container.pop("args", None)
                container["command"] = ["sh", "-c", script]
    return template


def _either(lead: Manifest, other: Manifest) -> str | None:
    theirs = {it["name"]: it.get("value") for it in other.get("env", ())}
    own = {it["name"]: it["value"] for it in lead.get("env", ()) if "value" in it}
    differing = {name: value for name, value in own.items() if theirs.get(name, value) != value}
    command = words(lead)
    if not differing and command == words(other):
        return None
    for name, value in differing.items():
        command = [word.replace(f"$({name})", value) for word in command]
    exports = "".join(f"  export {name}={shlex.quote(value)}\n" for name, value in differing.items())
    first = f'if [ "$TRAINSTACK_INDEX" = 0 ]; then\n{exports}  exec {shlex.join(command)}\nfi\n'
    return f"{first}exec {shlex.join(words(other))}\n"


def _merged(master: Any, worker: Any, key: str) -> Any:
    if key == "resources":
        return _larger(master, worker)
    if isinstance(master, dict):
        # A variable, a volume or a command is taken whole from one side, never merged.
        if key in ("env", "volumes", "volumeMounts"):
            return worker
        own = {name: item for name, item in master.items() if name not in ("command", "args")}
        return own | {name: _merged(own[name], item, name) if name in own else item for name, item in worker.items()}
    if key == "tolerations":
        return worker + [item for item in master if item not in worker]
    if key in ("containers", "initContainers", "env", "volumes", "volumeMounts", "imagePullSecrets"):
        by = "mountPath" if key == "volumeMounts" else "name"
        items = {item.get(by): item for item in worker}
        for item in master:
            items[item.get(by)] = _merged(item, items[item.get(by)], key) if item.get(by) in items else dict(item)
        return [dict(item) for item in items.values()]
    return worker


def _larger(master: Manifest, worker: Manifest) -> Manifest:
    def side(name: str, of: list[Manifest]) -> Manifest:
        resources = dict.fromkeys(key for each in (master, worker) for key in each.get(name, ()))
        return {key: max((it[key] for it in of if key in it), key=lambda text: amount(text) or 0) for key in resources}

    limits = [each.get("limits", {}) for each in (worker, master)]
    requests = [each.get("limits", {}) | each.get("requests", {}) for each in (worker, master)]
    return master | worker | {"requests": side("requests", requests), "limits": side("limits", limits)}
