"""All the comparisons. One that the user may not make is reported as such, and the others go on."""

from trainstack.checks.finding import Finding
from trainstack.checks.preflight import enforced
from trainstack.kube import Kube, Rejected
from trainstack.live import nodes, present, rights
from trainstack.objects.manifest import Manifest
from trainstack.plan.stack import Plan
from trainstack.problems import Problem


def compare(kube: Kube, plan: Plan, objects: list[Manifest]) -> list[Problem]:
    """`objects` are the rendered ones, for the rights that deploying them takes."""
    # These are generators, so their requests, and any 403, happen inside the try below.
    parts = {
        "the version": present.version(kube, plan),
        "the namespace": present.namespace(kube, plan),
        "the pools' nodes": nodes.nodes(kube, plan),
        "operators and provisioners": present.controllers(kube, plan),
        "runtime classes": present.runtime_classes(kube, plan),
        "storage classes": present.storage_classes(kube, plan),
        "CSI drivers": present.drivers(kube, plan),
        **{f"existing {section}": present.existing(kube, plan, section) for section in present.EXISTING},
        "your rights": rights.rights(kube, plan, objects),
    }
    found: list[Problem] = []
    unverified = []
    for subject, problems in parts.items():
        try:
            found += problems
        except Rejected as error:
            message, fix = f"cannot check {subject}: {error.message}", "run it as a user who may read that"
            unverified.append(Finding("live-unverified", ("cluster",), message, fix=fix).of_stack(plan.stack))
    # A team that may not read nodes must still be able to pass a strict stack.
    return enforced(plan, list(dict.fromkeys(found))) + unverified
