"""The component for each kind of job. One instance is one run."""

from typing import ClassVar

import pulumi

from trainstack.checks.preflight import preflight
from trainstack.objects.manifest import Manifest, manifest
from trainstack.objects.runs import JOB_ANNOTATIONS, companion_manifests, job_manifest, tensorboard_name
from trainstack.plan.jobs import TENSORBOARD_PORT
from trainstack.plan.run import Run
from trainstack.plan.site import Site
from trainstack.plan.stack import plan_stack
from trainstack.problems import Refused, errors
from trainstack.recipes import KINDS
from trainstack.recipes.base import Recipe
from trainstack.runs.record import Record, object_kind, record_of
from trainstack.runs.state import Seen
from trainstack.spec.document import Document
from trainstack.spec.files import Files
from trainstack.spec.job_file import Job
from trainstack.spec.stack import JobFolder, JobSource, Stack

from ..objects import declare

# A run never changes once submitted, whatever a new release or a new environment would render.
_FROZEN = ["metadata", "spec", "data", "binaryData", "immutable"]


class TrainingJob(pulumi.ComponentResource):
    """One run: its job, and the ConfigMap and Services that are its own.

    Alone in a program it takes a job's spec and `files`, and is checked against the site. An edit then replaces the
    run without asking: holding and at-most-once need TrainingStack, which passes a planned or an observed run.
    """

    kind: ClassVar[str]

    def __init__(
        self,
        name: str,
        spec: Job | Run | Seen,
        site: Site,
        files: Files | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        run = self._plan_alone(name, spec, site, files or {}) if isinstance(spec, Job) else spec
        self.record = run.record if isinstance(run, Seen) else record_of(run, site)
        super().__init__(f"trainstack:jobs:{type(self).__name__}", self.record.run, None, opts)
        if isinstance(run, Seen):
            *companions, job = _stand_ins(run, site)
        else:
            companions, job = companion_manifests(run, site), job_manifest(run, self.record.to_json(), site)
        first = [declare(companion, self, ignore_changes=_FROZEN) for companion in companions]
        self.job = declare(job, self, ignore_changes=_FROZEN, depends_on=first)
        self.run_name = self.record.run
        self.register_outputs(run_outputs(self.record, site))

    def _plan_alone(self, name: str, spec: Job, site: Site, files: Files) -> Run:
        if not isinstance(spec, Recipe) or spec.kind != self.kind or spec.matrix or spec.after:
            raise pulumi.RunError(f"{type(self).__name__} {name} takes a {self.kind} job without matrix or after")
        folder = JobFolder(spec, spec, files, JobSource(name, Document(f"<job {name}>")))
        plan = plan_stack(Stack(site.project, site.stack, site.environment, {name: folder}))
        if found := errors(preflight(plan)):
            raise pulumi.RunError(str(Refused(found)))
        return plan.runs[0]


def _stand_ins(seen: Seen, site: Site) -> list[Manifest]:
    """Names alone, for a run that is in the cluster already.

    Pulumi keeps what it has in its state. What it has lost it takes up again unchanged, and should the job vanish
    meanwhile, a name without a spec is refused by the API server rather than trained again.
    """
    job = manifest(*object_kind(seen.record.kind), seen.record.run, site.namespace, annotations=JOB_ANNOTATIONS)
    return [*(manifest("v1", kind, name, site.namespace) for kind, name in seen.companions), job]


def run_outputs(record: Record, site: Site) -> dict[str, str | None]:
    address = f"http://{tensorboard_name(record.run)}.{site.namespace}.svc:{TENSORBOARD_PORT}"
    return {"run": record.run, "output": record.directory, "tensorboard": address if record.tensorboard else None}


class BatchJob(TrainingJob):
    kind = "batch"


class AxolotlJob(TrainingJob):
    kind = "axolotl"


class PyTorchJob(TrainingJob):
    kind = "pytorch"


class MpiJob(TrainingJob):
    kind = "mpi"


class StorageBenchmarkJob(TrainingJob):
    kind = "storage-benchmark"


class NcclTestJob(TrainingJob):
    kind = "nccl-test"


_EXPORTED = {component.kind: component for component in TrainingJob.__subclasses__()}
# A recipe without a class above gets one that is named in the same way, since the name is its Pulumi type.
COMPONENT_OF_KIND: dict[str, type[TrainingJob]] = {
    kind: _EXPORTED.get(kind) or type(f"{recipe.__name__}Job", (TrainingJob,), {"kind": kind})
    for kind, recipe in KINDS.items()
}
