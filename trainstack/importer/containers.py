"""One container's command, variables and resources."""

from trainstack.accelerators import ACCELERATORS
from trainstack.importer.draft import Draft, move
from trainstack.importer.objects import at, inline_env, without_own_name
from trainstack.importer.stand_ins import is_valid
from trainstack.objects.manifest import Manifest
from trainstack.spec.containers import FieldRef
from trainstack.spec.fields import AbsolutePath, EnvName
from trainstack.spec.quantities import amount

# By the resource that asks for them. `neurondevice` is the Neuron plugin's former name for the same.
ACCELERATOR_OF = {
    **{accelerator.resource: accelerator.name for accelerator in ACCELERATORS},
    "aws.amazon.com/neurondevice": "neuron",
}
# The key of a count that the manifest left empty. It is not written, and so follows from the machine.
DERIVED = object()


def take_container(draft: Draft, container: Manifest) -> Manifest:
    """The keys that a job, a step and a launcher have in common."""
    keys: Manifest = {}
    move(container, keys, image="image")
    for key in ("command", "args"):
        if key in container:
            keys[key] = list(map(draft.text, container.pop(key)))
    keys["env"] = _take_env(draft, container)
    for name in ("cpu", "memory"):
        keys[name] = take_amount(container, name)
    # A port is only documentation, unless the node opens it or a probe names it.
    if not any(key.endswith("Probe") for key in container):
        container["ports"] = [port for port in container.get("ports", ()) if "hostPort" in port]
    return {key: value for key, value in keys.items() if value}


def take_directory(container: Manifest, keys: Manifest) -> None:
    if is_valid(AbsolutePath, container.get("workingDir")):
        move(container, keys, workingDir="workingDir")


def take_amount(container: Manifest, name: str) -> str | Manifest | None:
    """A resource that may have a request below its limit. Kubernetes takes a missing request to be the limit."""
    request, limit = (at(container, ("resources", side)).pop(name, None) for side in ("requests", "limits"))
    request, limit = (it if it and amount(it) != 0 else None for it in (request, limit))
    if request is None or request == limit or (limit and amount(request) and amount(request) == amount(limit)):
        return limit
    return {"request": request, "limit": limit} if limit else {"request": request}


def take_count(container: Manifest, name: str) -> object:
    """A resource whose request and limit must be equal: a number, a placeholder, or DERIVED."""
    request, limit = (at(container, ("resources", side)).pop(name, None) for side in ("requests", "limits"))
    text = limit or request
    return 0 if text is None else int(text) if text.isdecimal() else text or DERIVED


def take_accelerators(draft: Draft, container: Manifest) -> object:
    for resource, kind in ACCELERATOR_OF.items():
        if count := take_count(container, resource):
            draft.wants.accelerator = kind
            return count
    return 0


def _take_env(draft: Draft, container: Manifest) -> Manifest:
    inline_env(container, lambda kind, name: draft.take(kind, name, f"became variables of {draft.name}"))
    env: Manifest = {}
    left: list[Manifest] = []
    for variable in container.pop("env"):
        origin, text = variable.get("valueFrom", {}), variable.get("value", "")
        secret, field = origin.get("secretKeyRef", {}), at(origin, ("fieldRef", "fieldPath"))
        value: object = None if origin else without_own_name(variable["name"], draft.text(text))
        if secret.keys() == {"name", "key"}:
            value = {"secret": secret["name"], "key": secret["key"]}
        elif field and is_valid(FieldRef, {"field": field}):
            value = {"field": field}
        if "name" in secret:
            draft.need_secret(secret["name"])
        # The patch's variables come last, so one that expands any of them has to follow it there.
        follows = any(f"$({earlier['name']})" in text for earlier in left)
        if value is None or follows or not is_valid(EnvName, variable["name"]):
            left.append(variable)
        else:
            env[variable["name"]] = value
    container["env"] = left
    for source in container.get("envFrom", ()):
        if name := at(source, ("secretRef", "name")):
            draft.need_secret(name)
    return env
