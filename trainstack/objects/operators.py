"""An operator's released manifests, in the form and order in which they are applied."""

from collections.abc import Iterable

from trainstack.objects.manifest import SKIP_AWAIT, Manifest

# Everything else is stage 1. Pulumi waits for a Deployment to be ready, and so the jobs do. An APIService that nothing
# serves yet would break discovery for the whole cluster.
_STAGE = {"Namespace": 0, "Deployment": 2, "APIService": 3}


def in_stages(objects: Iterable[Manifest]) -> list[list[Manifest]]:
    """Each stage waits for the one before."""
    stages: dict[int, list[Manifest]] = {}
    for obj in objects:
        stages.setdefault(_STAGE.get(obj["kind"], 1), []).append(_for_apply(obj))
    return [stages[stage] for stage in sorted(stages)]


def _for_apply(obj: Manifest) -> Manifest:
    metadata = {key: value for key, value in obj["metadata"].items() if value is not None}
    # Only the Deployment is worth waiting for; a Service would wait for the pods that come after it.
    waits = {} if obj["kind"] == "Deployment" else SKIP_AWAIT
    metadata["annotations"] = metadata.get("annotations", {}) | waits
    # The aggregation controller is the field manager of an aggregated ClusterRole's rules.
    skipped = ("rules",) if "aggregationRule" in obj else ()
    return {key: value for key, value in obj.items() if key not in skipped} | {"metadata": metadata}
