"""Joining a PyTorchJob's Master and Worker, since a job's pods all have one template. Pod 0 plays the Master."""

import shlex
from typing import Any

from trainstack.importer.objects import at, words
from trainstack.objects.manifest import Manifest
from trainstack.spec.quantities import amount

# With a Master the operator appends these, and so overrides the manifest's own.
OVERRIDDEN = ("MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NODE_RANK")


def joined(master: Manifest, worker: Manifest | None) -> Manifest:
    """A template with all that either has, and the larger resources. Otherwise the Worker's fields win."""
    for each in (master, worker or {}):
        for container in at(each, ("spec", "containers")):
            container["env"] = [it for it in container.get("env", ()) if it["name"] not in OVERRIDDEN]
    if worker is None:
        return master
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
        # A variable, a volume or a command is one whole.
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
