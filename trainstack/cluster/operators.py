"""The manifests that install each operator, from its pinned release or a copy of that."""

import os
import tempfile
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from typing import Any

import yaml

from trainstack.messages.problems import Failure
from trainstack.objects.manifest import Manifest
from trainstack.plan.identity import digest
from trainstack.spec.document import FastLoader
from trainstack.spec.environment import Operator, OperatorName

SOURCES: dict[OperatorName, str] = {
    "pytorch": "https://raw.githubusercontent.com/kubeflow/trainer/v1.9.3/manifests",
    "mpi": "https://raw.githubusercontent.com/kubeflow/mpi-operator/v0.8.0/deploy/v2beta1/mpi-operator.yaml",
    "kueue": "https://github.com/kubernetes-sigs/kueue/releases/download/v0.17.0/manifests.yaml",
}
# An apiVersion and a plural, by which each is recognised in a cluster.
SERVES: dict[OperatorName, tuple[str, str]] = {
    "pytorch": ("kubeflow.org/v1", "pytorchjobs"),
    "mpi": ("kubeflow.org/v2beta1", "mpijobs"),
    "kueue": ("kueue.x-k8s.io/v1beta2", "localqueues"),
}
# Not the MPIJob CRD, which has the same name as mpi-operator's.
_TRAINING_FILES = (
    "overlays/standalone/namespace.yaml",
    "base/crds/kubeflow.org_pytorchjobs.yaml",
    "base/rbac/service-account.yaml",
    "base/rbac/role.yaml",
    "base/rbac/cluster-role-binding.yaml",
    "base/service.yaml",
    "base/webhook/manifests.yaml",
    "base/deployment.yaml",
)
_TRAINING_IMAGE = "ghcr.io/kubeflow/training-v1/training-operator:v1-d6eb98e"
_TRAINING_NAMESPACE = "kubeflow"


def operator_manifests(name: OperatorName, spec: Operator, directory: Path) -> list[Manifest]:
    """A `source` that is a relative path starts at `directory`."""
    source = spec.source or SOURCES[name]
    try:
        if name == "pytorch":
            found = [obj for file in _TRAINING_FILES for obj in _read(f"{source.rstrip('/')}/{file}", directory)]
            objects = list(_pytorch_only(found))
        else:
            objects = _read(source, directory)
        deployments = [obj for obj in objects if obj["kind"] == "Deployment" and obj["metadata"]["name"]]
        container = deployments[0]["spec"]["template"]["spec"]["containers"][0]
    except (OSError, ValueError, yaml.YAMLError, LookupError, TypeError) as error:
        cause = str(error) if isinstance(error, OSError) else "they are not that operator's manifests"
        fix = f"in trainstack:operators, give {name} a source that is a copy of {SOURCES[name]}, or existing: true"
        raise Failure(f"cannot read the {name} operator's manifests from {source}: {cause}", fix) from error
    container["image"] = spec.image or container["image"]
    return objects


def _read(source: str, directory: Path) -> list[Manifest]:
    path = _download(source) if source.startswith(("https://", "http://")) else directory / Path(source).expanduser()
    return list(filter(None, yaml.load_all(path.read_bytes(), FastLoader)))


def _download(url: str) -> Path:
    """A release does not change, so it is fetched once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trainstack" / "operators"
    path = cache / f"{digest(url, 32)}.yaml"
    if not path.exists():
        try:
            with urllib.request.urlopen(url, timeout=30) as response:
                data = response.read()
        except HTTPException as error:
            raise OSError(f"the download broke off: {error}") from error
        # A proxy's error page must not be kept for good.
        if b"apiVersion:" not in data:
            raise ValueError(url)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cache, delete=False) as part:
            part.write(data)
        Path(part.name).replace(path)
    return path


def _pytorch_only(objects: list[Manifest]) -> Iterator[Manifest]:
    """training-operator is released only as a kustomization. This is its standalone overlay, for one kind of job."""
    certificate = {"name": "training-operator-webhook-cert"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": certificate, "type": "Opaque"}
    for obj in (*objects, secret):
        metadata: Any = obj["metadata"]
        if obj["kind"] in ("ServiceAccount", "Service", "Deployment", "Secret"):
            metadata["namespace"] = _TRAINING_NAMESPACE
        subjects: Any = obj.get("subjects", ())
        for subject in subjects:
            subject["namespace"] = _TRAINING_NAMESPACE
        yield _limited(obj)


def _limited(obj: Manifest) -> Manifest:
    if obj["kind"] == "Deployment":
        container = obj["spec"]["template"]["spec"]["containers"][0]
        container |= {"image": _TRAINING_IMAGE, "args": ["--enable-scheme=pytorchjob"]}
    elif obj["kind"] == "ValidatingWebhookConfiguration":
        # The operator looks for this name to put its certificate in.
        obj["metadata"]["name"] = "validator.training-operator.kubeflow.org"
        obj["metadata"]["labels"] = {"control-plane": "kubeflow-training-operator"}
        obj["webhooks"] = [hook for hook in obj["webhooks"] if "pytorchjob" in hook["name"]]
        for hook in obj["webhooks"]:
            hook["clientConfig"]["service"] |= {"name": "training-operator", "namespace": _TRAINING_NAMESPACE}
    return obj
