"""Installing the operators that a stack's jobs need."""

from contextlib import suppress
from pathlib import Path

import pulumi

from trainstack import definitions
from trainstack.kube import Kube, Unreachable
from trainstack.objects.manifest import SKIP_AWAIT, Manifest
from trainstack.plan.site import Site
from trainstack.plan.stack import Plan
from trainstack.runs.observe import connect
from trainstack.spec import environment
from trainstack.upstream import operator_manifests

from .objects import declare
from .program import as_run_error, is_offline

# Everything else is stage 1. Pulumi waits for a Deployment to be ready, and so the jobs do. An APIService that nothing
# serves yet would break discovery for the whole cluster.
_STAGE = {"Namespace": 0, "Deployment": 2, "APIService": 3}


class Operator(pulumi.ComponentResource):
    """An operator, which is never removed: other people's jobs may rely on it. Its CRDs go to the site's context."""

    def __init__(
        self,
        name: environment.OperatorName,
        spec: environment.Operator,
        site: Site,
        directory: Path = Path(),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        with as_run_error():
            objects = [] if spec.existing else operator_manifests(name, spec, directory)
            if crds := [obj for obj in objects if obj["kind"] == definitions.KIND]:
                _define(name, crds, site)
        super().__init__("trainstack:operators:Operator", name, None, opts)
        earlier: list[pulumi.Resource] = []
        for stage in range(4):
            earlier = [
                declare(
                    _shared(obj), self, f"{name}:{obj['metadata']['name']}", retain_on_delete=True, depends_on=earlier
                )
                for obj in objects
                if _STAGE.get(obj["kind"], 1) == stage and obj["kind"] != definitions.KIND
            ] or earlier
        self.register_outputs({})


def to_install(plan: Plan, kube: Kube | None) -> dict[environment.OperatorName, environment.Operator]:
    """Of those that the stack needs. The embedded cluster runs its own, and `render` fetches nothing."""
    if plan.site.platform == "local" or is_offline():
        return {}
    declared = plan.stack.environment

    def found(name: environment.OperatorName) -> environment.Operator:
        # Whoever made an existing queue has installed Kueue.
        implied = name == "kueue" and all(queue.existing for queue in declared.queues.values())
        return environment.Operator(existing=implied or (kube is not None and definitions.is_foreign(kube, name)))

    specs = {name: declared.operators.get(name) or found(name) for name in plan.operators}
    return {name: spec for name, spec in specs.items() if not spec.existing}


def _define(name: environment.OperatorName, crds: list[Manifest], site: Site) -> None:
    if is_offline():
        return
    if not pulumi.runtime.is_dry_run():
        definitions.install(connect(site), name, crds)
        return
    with suppress(Unreachable):
        if due := definitions.outdated(connect(site), name, crds):
            pulumi.log.info(f"also installs the CRDs {', '.join(crd['metadata']['name'] for crd in due)}")


def _shared(obj: Manifest) -> Manifest:
    metadata = {key: value for key, value in obj["metadata"].items() if value is not None}
    # Only the Deployment is worth waiting for; a Service would wait for the pods that come after it.
    waits = {} if obj["kind"] == "Deployment" else SKIP_AWAIT
    metadata["annotations"] = metadata.get("annotations", {}) | waits
    # The rules of an aggregated role are a controller's to write.
    skipped = ("rules",) if "aggregationRule" in obj else ()
    return {key: value for key, value in obj.items() if key not in skipped} | {"metadata": metadata}
