"""Valid manifests, and importing them into a project of tests/builders.py without starting a process."""

import json
from pathlib import Path

import yaml

from trainstack.importer.importing import plan_import, write_import
from trainstack.importer.sources import read_sources
from trainstack.spec.config import Project

MANIFESTS = Path(__file__).with_name("manifests")
SHM = {"name": "shm", "mountPath": "/dev/shm"}


def template(name="main", container=None, metadata=None, volumes=(), **pod):
    """Of one container, with none of the defects that import warns of."""
    main = {"name": name, "image": "example.com/train:1", "command": ["python", "train.py"], "volumeMounts": [SHM]}
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}, *volumes]
    return {"metadata": metadata or {}, "spec": {"containers": [main | (container or {})], "volumes": volumes, **pod}}


def batch(spec=None, **keys):
    body = {"template": template(**keys), **(spec or {})}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": body}


def pytorch(**roles):
    specs = {role: {"template": template("pytorch")} | keys for role, keys in roles.items()}
    spec = {"pytorchReplicaSpecs": specs}
    return {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "train"}, "spec": spec}


def mpi(line="mpirun python train.py", **spec):
    roles = {
        "Launcher": {"template": template(container={"command": line.split(), "volumeMounts": []})},
        "Worker": {"replicas": 2, "template": template(container={"command": None})},
    }
    spec = {"runPolicy": {"cleanPodPolicy": "Running"}, "mpiReplicaSpecs": roles} | spec
    return {"apiVersion": "kubeflow.org/v2beta1", "kind": "MPIJob", "metadata": {"name": "train"}, "spec": spec}


def gpus(count, **more):
    return {"resources": {"limits": {"nvidia.com/gpu": count, **more}}}


def imported(files, *objects, write=True):
    """Each of `objects` is a mapping, the text of a file, or its path."""
    paths = [str(it) for it in objects if isinstance(it, Path)]
    if texts := [it if isinstance(it, str | bytes) else dump(it) for it in objects if not isinstance(it, Path)]:
        files.write("in.yaml", texts[0] if len(texts) == 1 else "---\n".join(texts))
        paths.append(str(files.directory / "in.yaml"))
    result = plan_import(Project.find(files.directory), "dev", read_sources(paths), None)
    if write:
        write_import(result)
    return result


def dump(obj):
    return yaml.safe_dump(json.loads(json.dumps(obj)), sort_keys=False)


def keys(job):
    return yaml.safe_load(job.text)


def pod(job, role="Worker"):
    spec = job.rendered[-1]["spec"]
    roles = spec.get("pytorchReplicaSpecs") or spec.get("mpiReplicaSpecs")
    return (roles[role] if roles else spec)["template"]["spec"]


def lost(job):
    return [difference.place for difference in job.differences if difference.verdict == "not carried over"]


def snapshot(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*") if path.name != "in.yaml"}
