"""An MPIJob. Its mpirun line is taken apart where it can be, and otherwise kept whole with the image's own ssh."""

import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import PurePosixPath

from trainstack.importer.addresses import END, RUN, START, Rules, first_pod_labels
from trainstack.importer.containers import take_container
from trainstack.importer.defects import Defect
from trainstack.importer.draft import Draft, Wants, move
from trainstack.importer.mounts import take_mounts
from trainstack.importer.mpirun import Mpirun, parse_mpirun
from trainstack.importer.objects import all_containers, at, number, without_own_name, words
from trainstack.importer.placement import take_nodes
from trainstack.importer.pods import drop_taken, need_account, take_pod
from trainstack.importer.sources import Source
from trainstack.importer.stand_ins import is_valid
from trainstack.importer.workloads.base import Importer
from trainstack.objects.manifest import Manifest
from trainstack.spec.fields import AbsolutePath, EnvName
from trainstack.workloads.mpi_job import MpiJob

_HAVE_DIRECTORIES = ("workingDir", "init", "sidecars")
_DERIVED_MCA = {"pml": "ob1", "btl_tcp_if_exclude": "lo,docker0", "plm_rsh_no_tree_spawn": "1"}
# A job file sets these once, for the launcher and the workers alike.
_COMMON = ("serviceAccountName", "priorityClassName", "imagePullSecrets", "terminationGracePeriodSeconds")


def is_idle(command: list[str]) -> bool:
    """Whether a worker's command does nothing but wait for ranks."""
    return not command or PurePosixPath(command[0]).name in ("sshd", "sleep")


class MpiJobImporter(Importer):
    workload = MpiJob

    def container_name(self, role: str) -> str:
        return role.lower()

    def host_rules(self, job: Source) -> Rules:
        name = re.escape(job.name)
        return [(rf"{START}{name}-worker-(\d+)(?:\.{name}(?:-worker)?)?{END}", rf"{RUN}-worker-\1.{RUN}")]

    def defects(self, job: Manifest) -> Iterator[Defect]:
        if job["spec"].get("runPolicy", {}).get("cleanPodPolicy") in (None, "None"):
            message = "is None or missing, so the workers keep their nodes after the job has ended"
            yield Defect("workers-stay", ("spec", "runPolicy", "cleanPodPolicy"), message, "it is Running")
        if job["apiVersion"] != MpiJob.api_version:
            message = "starts ranks through kubectl, and trainstack runs only the operator that uses ssh"
            yield Defect("old-mpijob", ("apiVersion",), message, "it is v2beta1; the image now needs ssh and sshd")

    def take(self, draft: Draft) -> None:
        keys, spec = draft.keys, draft.rest["spec"]
        roles, old = spec["mpiReplicaSpecs"], draft.source.body["apiVersion"] != "kubeflow.org/v2beta1"
        launcher = roles["Launcher"]["template"]
        count = roles["Worker"].get("replicas", 1) if "Worker" in roles else 0
        if count == 0:
            roles["Worker"] = {"template": deepcopy(launcher)}
            for key in ("command", "args"):
                roles["Worker"]["template"]["spec"]["containers"][0].pop(key, None)
        extra = spec.pop("runLauncherAsWorker", False) or count == 0
        keys |= {"kind": "mpi", "nodes": count + extra if isinstance(count, int) else count}
        keys["processes"] = spec.pop("slotsPerWorker", 1)
        worker = roles["Worker"]["template"]
        for role in roles.values():
            role.pop("replicas", None)
            role.pop("restartPolicy", None)
        spec.pop("launcherCreationPolicy", None)
        spec.pop("mainContainer", None)
        if "schedulingPolicy" in spec.get("runPolicy", {}) or "schedulerName" in worker["spec"]:
            # Gang scheduling counts the launcher, so its creation cannot wait for the workers.
            spec["launcherCreationPolicy"] = "AtStartup"
        spec.get("runPolicy", {}).pop("cleanPodPolicy", None)
        move(spec.get("runPolicy", {}), keys, backoffLimit="retries")

        first = launcher["spec"]["containers"][0]
        line = parse_mpirun(list(map(draft.text, words(first))))
        if not old and not (line and _suits_derived_ssh(spec, line, worker)):
            keys["ownSsh"], line = True, None
        _share(launcher, worker)
        take_pod(draft, worker, "worker", first_pod_labels(draft.source.body, "Worker" if count else "Launcher"))
        own = keys["launcher"] = _take_launcher(draft, launcher)
        if keys.get("ownSsh"):
            if _run_as(keys)["user"]:
                spec.setdefault("sshAuthMountPath", "/root/.ssh")
            return
        spec.pop("sshAuthMountPath", None)
        keys.pop("command", None)
        keys.pop("args", None)
        whole = [*own.pop("command", ()), *own.pop("args", ())]
        if line:
            _take_line(draft, line)
        else:
            own["command"] = whole


def _run_as(keys: Manifest) -> Manifest:
    """In its long form."""
    value = keys.get("runAs")
    return value if isinstance(value, dict) else {"user": value}


def _suits_derived_ssh(spec: Manifest, line: Mpirun, worker: Manifest) -> bool:
    container = worker["spec"]["containers"][0]
    return (
        "mpiImplementation" not in spec
        and is_idle(words(container))
        and not any(key.endswith("Probe") for key in container)
        and not any(".ssh" in mount["mountPath"] for mount in container.get("volumeMounts", ()))
        and not any(
            option.name == "mca" and option.values[0].endswith(("sh_args", "sh_agent")) for option in line.options
        )
    )


def _share(launcher: Manifest, worker: Manifest) -> None:
    """Takes from the launcher what it will get from the job's keys."""
    own, theirs = launcher["spec"], worker["spec"]
    for key in _COMMON:
        if key in own and theirs.setdefault(key, own[key]) == own[key]:
            del own[key]
    for key in ("hostNetwork", "dnsPolicy") if theirs.get("hostNetwork") else ():
        own.pop(key, None)
    for key in ("labels", "annotations"):
        shared = at(worker, ("metadata", key))
        mine = launcher.setdefault("metadata", {}).get(key, {})
        launcher["metadata"][key] = {name: value for name, value in mine.items() if shared.get(name) != value}
    if own.get("nodeSelector", {}).items() <= theirs.get("nodeSelector", {}).items():
        own.pop("nodeSelector", None)
        for key in ("runtimeClassName", "affinity"):
            if own.get(key) == theirs.get(key):
                own.pop(key, None)
        extra = [it for it in own.pop("tolerations", ()) if it not in theirs.get("tolerations", ())]
        theirs["tolerations"] = [*theirs.get("tolerations", ()), *extra]


def _take_launcher(draft: Draft, template: Manifest) -> Manifest:
    job, pod = draft.keys, template["spec"]
    main = pod["containers"][0]
    keys = take_container(draft, main)
    mounts = take_mounts(draft, main, pod, launcher=True)
    volumes = draft.additions.section("volumes")

    def inherited(path: str, mount: str | Manifest) -> bool:
        volume = volumes.get(mount if isinstance(mount, str) else mount["volume"], {})
        alone = volume.get("kind") in ("host-path", "scratch") or "Once" in volume.get("access", "")
        return job["mounts"].get(path) == mount and not alone

    keys["mounts"] = {path: mount for path, mount in mounts.items() if not inherited(path, mount)}
    keys["env"] = {name: value for name, value in keys.get("env", {}).items() if job.get("env", {}).get(name) != value}
    if keys.get("image") == job.get("image"):
        keys.pop("image", None)
    if "serviceAccountName" in pod:
        need_account(draft, pod["serviceAccountName"])
    if "nodeSelector" in pod:
        draft.launcher_wants = wants = Wants()
        take_nodes(pod, wants)
        tolerated = (it for it in pod.pop("tolerations", ()) if it.get("key"))
        wants.taints = [{key: it[key] for key in ("key", "value", "effect") if it.get(key)} for it in tolerated]
    if main.get("imagePullPolicy") == job.get("pullPolicy"):
        main.pop("imagePullPolicy", None)
    identity = _run_as(job)
    for context in (main.get("securityContext", {}), pod.get("securityContext", {})):
        for field, key in (("runAsUser", "user"), ("runAsGroup", "group"), ("fsGroup", "fsGroup")):
            if field in context and context[field] == at(identity, (key,)):
                del context[field]
    if not job.get("ownSsh"):
        pod["initContainers"] = [step for step in pod.get("initContainers", ()) if not _waits_for_workers(step)]
    for container in all_containers(pod):
        for key in ("command", "args"):
            container[key] = list(map(draft.addresses.renewed, container.get(key, ())))
    main["name"] = "launcher"
    pod.pop("restartPolicy", None)
    drop_taken(pod)
    return keys


def _waits_for_workers(step: Manifest) -> bool:
    """Whether it mounts only the host file and the ssh keys, and so passes no files on to the launcher."""
    mounted = {mount["name"] for mount in step.get("volumeMounts", ())}
    return bool(mounted) and mounted <= set(MpiJob.injected_volumes)


def _take_line(draft: Draft, line: Mpirun) -> None:
    keys, launcher = draft.keys, draft.keys["launcher"]
    env, slots = keys.setdefault("env", {}), keys["processes"]
    ranks = str(number(keys["nodes"], 0) * number(slots, 0))
    full = all(option.values == (ranks,) for option in line.options if option.name == "np")
    derived = {("allow-run-as-root",), ("tag-output",), ("np", ranks), ("bind-to", "none")}
    mapping = {("map-by", f"ppr:{slots}:node"), ("N", str(slots)), *([("map-by", "slot")] if full else [])}
    # Any mapping of its own replaces the derived one, so none is dropped unless all are.
    if all((it.name, *it.values) in mapping for it in line.options if it.name in ("map-by", "N")):
        derived |= mapping
    keys["command"] = list(line.program)
    launcher |= {"mpirun": None if line.path == "mpirun" else line.path, "options": [], "mca": {}}
    for option in line.options:
        first = next(iter(option.values), "")
        if (option.name, *option.values) in derived or (option.name == "x" and _take_variable(first, env, launcher)):
            continue
        if option.name == "mca":
            launcher["mca"] |= {} if _DERIVED_MCA.get(first) == option.values[1] else {first: option.values[1]}
        elif option.name == "wdir" and is_valid(AbsolutePath, first) and keys.keys().isdisjoint(_HAVE_DIRECTORIES):
            keys["workingDir"] = first
        else:
            launcher["options"] += option.words


def _take_variable(word: str, env: Manifest, launcher: Manifest) -> bool:
    """Moves what `-x` forwards into the job's `env`, unless the ranks' value differs from their pod's."""
    name, given, text = word.partition("=")
    own = launcher["env"]
    value = without_own_name(name, text) if given else own.get(name, env.get(name))
    if value is None:
        return name in ("PATH", "LD_LIBRARY_PATH")
    # A downward API value is read in the launcher, such as a uid that all ranks are to share.
    is_field = isinstance(value, dict) and "field" in value
    if is_field or env.get(name, value) != value or (given and name in own) or not is_valid(EnvName, name):
        return False
    env[name] = value
    own.pop(name, None)
    return True
