"""Navigating a job's manifest, and stripping it of defaults and of what the API server added."""

import re
from collections.abc import Callable
from typing import Any

from trainstack.importer.schema import RUN_POLICY_FIELDS
from trainstack.objects.manifest import Manifest
from trainstack.spec.document import KeyPath
from trainstack.workloads import WORKLOAD_OF_KIND

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
APPARMOR = "container.apparmor.security.beta.kubernetes.io/"

# Finds the object of a kind and name that came with a job.
Lookup = Callable[[str, str | None], Manifest | None]

_FROM_THE_SERVER = re.compile(
    r"metadata (uid|resourceVersion|generation|selfLink|managedFields|finalizers|ownerReferences|\w+Timestamp)"
    r"|metadata deletionGracePeriodSeconds|spec (selector|manualSelector)"
    r"|labels (batch.kubernetes.io/)?(controller-uid|job-name)"
    r"|annotations (kubectl.kubernetes.io/last-applied-configuration|batch.kubernetes.io/job-tracking)"
)
# By a field's parent and name.
_DEFAULTS: dict[str, object] = {
    "spec dnsPolicy": "ClusterFirst",
    "spec schedulerName": "default-scheduler",
    "spec terminationGracePeriodSeconds": 30,
    "spec serviceAccountName": "default",
    "spec serviceAccount": "default",
    "spec completionMode": "NonIndexed",
    "spec podReplacementPolicy": "TerminatingOrFailed",
    "spec mpiImplementation": "OpenMPI",
    "spec sshAuthMountPath": "/root/.ssh",
    "spec launcherCreationPolicy": "AtStartup",
    "spec nprocPerNode": "auto",
    "containers terminationMessagePath": "/dev/termination-log",
    "containers terminationMessagePolicy": "File",
    "initContainers terminationMessagePath": "/dev/termination-log",
    "initContainers terminationMessagePolicy": "File",
    "fieldRef apiVersion": "v1",
    "ports protocol": "TCP",
    "hostPath type": "",
}
_FALSE_BY_DEFAULT = ("readOnly", "privileged", "hostNetwork", "suspend", "optional", "runLauncherAsWorker")
_MEANT_EMPTY = ("emptyDir", "labelSelector", "namespaceSelector")
_NAME = r"[A-Za-z_][-.\w]*"
_HALVED = re.compile(rf"(\$\$\({_NAME}\)|\$\([^)]*\))|\$\$")


def tidied(job: Manifest) -> Manifest:
    """A copy without what the API server adds, or what only repeats a default, and with old spellings renewed."""
    job = dict(_without_defaults(job, ""))
    spec = job.setdefault("spec", {})
    if job["kind"] != "Job" and (old := {key: spec.pop(key) for key in RUN_POLICY_FIELDS if key in spec}):
        spec["runPolicy"] = old | spec.get("runPolicy", {})
    for template in (job, *(at(job, path) for path in templates(job).values())):
        if "serviceAccount" in template["spec"]:
            template["spec"].setdefault("serviceAccountName", template["spec"].pop("serviceAccount"))
    return job


def from_the_server(job: Manifest) -> list[str]:
    """The fields of an object from `kubectl get` that `tidied` drops, but for copies of them in the pod template."""
    parts = {"metadata": ("metadata",), "annotations": ("metadata", "annotations"), "spec": ("spec",)}
    found = (
        key for name, path in parts.items() for key in at(job, path) if _FROM_THE_SERVER.fullmatch(f"{name} {key}")
    )
    return list(found)


def _without_defaults(value: Any, parent: str) -> Any:
    if isinstance(value, list):
        return [_without_defaults(item, parent) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {
        key: _without_defaults(item, key)
        for key, item in value.items()
        if not (
            item == _DEFAULTS.get(f"{parent} {key}")
            or (item is False and key in _FALSE_BY_DEFAULT)
            or _FROM_THE_SERVER.fullmatch(f"{parent} {key}")
        )
    }
    # Even an empty elasticPolicy makes a job elastic.
    meant = (*_MEANT_EMPTY, "elasticPolicy")
    return {key: item for key, item in kept.items() if item not in ({}, []) or key in meant}


def pruned(value: Any) -> Any:
    """Without the mappings and lists that have become empty."""
    if isinstance(value, list):
        return [pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: pruned(item) for key, item in value.items()}
    return {key: item for key, item in kept.items() if item not in ({}, []) or key in _MEANT_EMPTY}


def at(value: Any, path: KeyPath) -> Any:
    """What is at `path`, or an empty mapping."""
    for part in path:
        value = value[part] if isinstance(part, int) else value.get(part, {})
    return value


def templates(job: Manifest) -> dict[str, KeyPath]:
    """Where each role's pod template is."""
    return WORKLOAD_OF_KIND[job["kind"]].template_paths(job)


def main_container(kind: str, template: Manifest) -> Manifest:
    containers: list[Manifest] = template["spec"]["containers"]
    chosen = at(template, ("metadata", "annotations", DEFAULT_CONTAINER))
    named = "pytorch" if kind == "PyTorchJob" else chosen or "main"

    def rank(container: Manifest) -> tuple[bool, bool]:
        devices = any("/" in name for name in at(container, ("resources", "limits")))
        return container["name"] != named, not devices

    # The MPI operator only ever looks at the first.
    return containers[0] if kind == "MPIJob" else min(containers, key=rank)


def renamed(value: Any, old: str, new: str) -> Any:
    """With every mention of a container by name: in failure policies, resource fields and AppArmor's annotation."""
    if isinstance(value, list):
        return [renamed(item, old, new) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        APPARMOR + new if key == APPARMOR + old else key: (
            new if (key, item) == ("containerName", old) else renamed(item, old, new)
        )
        for key, item in value.items()
    }


def all_containers(pod: Manifest) -> list[Manifest]:
    return [*pod.get("initContainers", ()), *pod.get("containers", ())]


def words(container: Manifest) -> list[str]:
    return [*container.get("command", ()), *container.get("args", ())]


def number(value: object, otherwise: int) -> int:
    """A field that should be a number may be missing, or a placeholder."""
    return value if isinstance(value, int) else otherwise


def unescaped(text: str) -> str:
    """Kubernetes halves every `$$`, while in a job file only `$$(NAME)` is special."""
    return _HALVED.sub(lambda match: match[1] or "$", text)


def without_own_name(name: str, value: str) -> str:
    """In `PATH=$PATH:/opt/bin` nothing expands `$PATH`, so it is a directory that does not exist."""
    return ":".join(part for part in value.split(":") if part not in (f"${name}", f"${{{name}}}")) or value


def inline_env(container: Manifest, lookup: Lookup) -> None:
    """Writes out the variables that come from objects of the input. Of a Secret, only the keys are read."""
    env: list[Manifest] = []
    sources = container.get("envFrom", [])
    found = [
        lookup("ConfigMap", at(it, ("configMapRef",)).get("name"))
        or lookup("Secret", at(it, ("secretRef",)).get("name"))
        for it in sources
    ]
    # Later sources win, which would be lost if only some were written out.
    for source, obj in zip(container.pop("envFrom"), found, strict=True) if sources and all(found) else ():
        assert obj
        for key, text in (obj.get("data", {}) | obj.get("stringData", {})).items():
            reference = {"valueFrom": {"secretKeyRef": {"name": obj["metadata"]["name"], "key": key}}}
            value = reference if obj["kind"] == "Secret" else {"value": _literal(text)}
            env.append({"name": source.get("prefix", "") + key, **value})
    for variable in container.get("env", []):
        wanted = at(variable, ("valueFrom", "configMapKeyRef"))
        text = (lookup("ConfigMap", wanted.get("name")) or {}).get("data", {}).get(wanted.get("key"))
        env.append(variable if text is None else {"name": variable["name"], "value": _literal(text)})
    container["env"] = list({variable["name"]: variable for variable in env}.values())


def _literal(text: str) -> str:
    return text.replace("$", "$$")
