"""An operator's released manifests, in the form and order in which they are applied."""

import re
from collections.abc import Iterable

import yaml

from trainstack.messages.problems import Failure
from trainstack.objects.manifest import SKIP_AWAIT, Manifest
from trainstack.workloads import WORKLOADS

# Everything else is stage 1. Pulumi waits for a Deployment to be ready, and so the jobs do.
_STAGE = {"Namespace": 0, "Deployment": 2}
_KUEUE_FILE = "controller_manager_config.yaml"
# From 0.19 Kueue evicts a job whose pods are not ready in 30 minutes, which image pulls and init steps can take. The
# gate that turns this off is temporary, and unknown to earlier releases; ten years is as good as never in all of them.
_NEVER_EVICT = {"timeout": "87600h", "recoveryTimeout": "0s", "blockAdmission": False}
_OFF_BY_DEFAULT = re.compile(r":v?0\.1[0-8]\.")


def with_kueue_configured(objects: list[Manifest]) -> list[Manifest]:
    """Kueue's manifests, set to queue every workload and to evict none for starting slowly.

    Nothing here uses its visibility API. Where the control plane cannot reach that port, as with EKS's usual security
    groups, its APIService breaks discovery, and no namespace of the cluster can be deleted.
    """
    deployment = next(obj for obj in objects if obj["kind"] == "Deployment")
    image = deployment["spec"]["template"]["spec"]["containers"][0]["image"]
    return [
        _configured(obj, image) if obj["kind"] == "ConfigMap" and _KUEUE_FILE in obj.get("data", {}) else obj
        for obj in objects
        if obj["kind"] != "APIService"
    ]


def _configured(config_map: Manifest, image: str) -> Manifest:
    try:
        given = yaml.safe_load(config_map["data"][_KUEUE_FILE])
        integrations = given.get("integrations") or {}
        listed = list(integrations.get("frameworks") or ())
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        fix = "correct it in the source of kueue in trainstack:operators"
        raise Failure(f"{_KUEUE_FILE} in Kueue's manifests is not a Kueue configuration", fix) from error
    # Kueue ignores a kind that is not listed, so its jobs would start at once, past their queue.
    needed = (f"{each.api_version.partition('/')[0]}/{each.kind.lower()}" for each in WORKLOADS)
    settings = given | {"integrations": integrations | {"frameworks": list(dict.fromkeys((*listed, *needed)))}}
    if not given.get("waitForPodsReady") and not _OFF_BY_DEFAULT.search(image):
        settings["waitForPodsReady"] = _NEVER_EVICT
    # Any change to the text would make Pulumi replace the ConfigMap.
    if settings == given:
        return config_map
    return config_map | {"data": config_map["data"] | {_KUEUE_FILE: yaml.safe_dump(settings, sort_keys=False)}}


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
