"""What is written down about a run when it is submitted. It stays in clusters, so later releases must read it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, cast

from trainstack import names
from trainstack.plan.identity import Point, digest, parts_of
from trainstack.plan.references import Section, entries, references
from trainstack.plan.run import Run
from trainstack.plan.site import Site
from trainstack.problems import Failure

FORMAT = 1

BATCH = ("batch/v1", "Job")
PYTORCH = ("kubeflow.org/v1", "PyTorchJob")
MPI = ("kubeflow.org/v2beta1", "MPIJob")
OBJECT_KINDS = (BATCH, PYTORCH, MPI)


def object_kind(kind: str) -> tuple[str, str]:
    """The apiVersion and kind that a kind of job becomes."""
    return {"pytorch": PYTORCH, "mpi": MPI, "nccl-test": MPI}.get(kind, BATCH)


@dataclass(frozen=True)
class Record:
    """An annotation on the run's job, and the content of its receipt."""

    run: str
    job: str
    kind: str
    content: str
    point: Point
    parts: dict[str, str]  # a short hash of each key and file, to tell later what an edit changed
    uses: dict[str, str]  # "section/name" of all that it relies on, with the `essence` of each
    pool: str
    nodes: int
    accelerators: int
    hourly_cost: float | None
    directory: str | None
    tensorboard: bool

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **vars(self)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str, where: str) -> "Record":
        try:
            data = json.loads(text)
            if data["format"] > FORMAT:
                raise Failure(f"{where} was written by a newer trainstack", "upgrade trainstack")
            return cls(**{field.name: data[field.name] for field in fields(cls)})
        except (ValueError, KeyError, TypeError) as error:
            raise Failure(f"{where} has a damaged record", "restore it, or delete that object") from error


def record_of(run: Run, site: Site) -> Record:
    return Record(
        run=run.name,
        job=run.job.name,
        kind=run.spec.kind,
        content=run.content,
        point=run.point,
        parts=parts_of(run.form),
        uses={f"{section}/{name}": essence(site, section, name) or "" for section, name, _ in references(run.spec)},
        pool=run.spec.pool,
        nodes=run.primary.count,
        accelerators=run.accelerators,
        hourly_cost=run.hourly_cost and round(run.hourly_cost, 4),
        directory=run.directory,
        tensorboard=run.has_tensorboard,
    )


def receipt(record: Record, site: Site) -> dict[str, Any]:
    """The ConfigMap which says that a run has been submitted."""
    labels = {names.STACK: site.id, names.JOB: record.job, names.RUN: record.run, names.ROLE: "receipt"}
    metadata = {"name": f"{record.run}-receipt", "namespace": site.namespace, "labels": labels}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"record": record.to_json()}}


def essence(site: Site, section: Section, name: str) -> str | None:
    """A hash of what must not change about an entry while a run relies on it; None if the entry is gone."""
    entry = entries(site.environment, section).get(name)
    if entry is None:
        return None
    if section == "pools" and (pool := site.pools.get(name)):
        if pool.preexisting:
            return digest(pool.selector, 4)
        # A pod that is restarted must still find a node.
        taints = sorted(f"{taint.key}={taint.value}:{taint.effect}" for taint in pool.taints)
        return digest([pool.selector, pool.machine.name, pool.spec.zone, bool(pool.efa), taints], 4)
    if section == "volumes":
        return digest(site.environment.volumes[name].claim(name), 4)
    # Marking an entry as existing deletes the object that the stack had made for it.
    return digest(getattr(entry, "existing", None), 4)


def changed_uses(record: Record, site: Site) -> Iterator[tuple[Section, str]]:
    """The entries that a run relies on, and that have been removed or changed in essence since it was submitted."""
    for key, was in record.uses.items():
        section, name = cast(tuple[Section, str], key.split("/"))
        if essence(site, section, name) != was:
            yield section, name


def owned_objects(site: Site) -> dict[str, str]:
    """The stack's named objects in its namespace. A claim has a hash of what Kubernetes will not let change."""
    environment = site.environment
    owned = {f"Secret/{name}": "" for name, entry in environment.secrets.items() if not entry.existing}
    owned |= {
        f"ServiceAccount/{name}": "" for name, entry in environment.service_accounts.items() if not entry.existing
    }
    owned |= {f"LocalQueue/{name}": "" for name, entry in environment.queues.items() if not entry.existing}
    for name, volume in environment.volumes.items():
        if volume.creates_claim(name):
            fixed = volume.immutable_keys()
            owned[f"PersistentVolumeClaim/{volume.claim(name)}"] = digest([volume.kind, fixed], 4)
    if environment.cluster.namespace.disposable:
        owned[f"Namespace/{site.namespace}"] = ""
    return owned


def disposable_objects(site: Site) -> dict[str, str]:
    """What holds data and yet is deleted when the stack stops declaring it, each with the entry that declares it."""
    found = {
        f"PersistentVolumeClaim/{volume.claim(name)}": name
        for name, volume in site.environment.volumes.items()
        if volume.is_disposable(name)
    }
    namespace = site.environment.cluster.namespace
    return found | ({f"Namespace/{namespace.name}": ""} if namespace.disposable and not namespace.existing else {})
