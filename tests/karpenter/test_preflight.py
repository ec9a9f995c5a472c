"""Preflight accepts a job on a Karpenter pool exactly when Karpenter launches nodes that its pods are bound to."""

import re

import pytest

from tests.builders import KARPENTER, job
from tests.checks.stacks import HOSTNAME, MPI, ZONE
from tests.karpenter.eks import Eks, pool
from tests.proof.trial import UNCHECKED
from trainstack.checks.preflight import preflight
from trainstack.engine.render import render
from trainstack.hardware.resources import show
from trainstack.local import karpenter, rehearsal
from trainstack.messages.problems import errors

OVERLAY = {"provisioner": KARPENTER | {"nodeOverlay": True}}
SMALL = {"machine": "g5.12xlarge"}
RACK = "topology.k8s.aws/network-node-layer-3"
PAGES = {"hugepages": "5120Mi"}


def room(resource, more=0):
    """All that preflight says a node has for pods, and `more`."""
    return lambda planned: show(resource, planned.room[resource] + more)


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


# Whether it should start, what differs in its pool, and what in the job.
CASES = {
    "all-memory": (True, {}, {"memory": room("memory")}),
    "more-memory": (False, {}, {"memory": room("memory", 1)}),
    "all-cores": (True, {}, {"cpu": room("cpu")}),
    "more-cores": (False, {}, {"cpu": room("cpu", 1)}),
    "all-disk": (True, {}, {"ephemeralStorage": room("ephemeral-storage")}),
    "all-nodes": (True, {}, {"nodes": 2}),
    "more-nodes": (False, {}, {"nodes": 3}),
    "no-nodes": (False, {"nodes": 0}, {}),
    "launcher-beside": (True, {}, MPI),
    "launcher-apart": (True, {"nodes": 3}, MPI | {"cpu": room("cpu")}),
    "launcher-too-many": (False, {}, MPI | {"cpu": room("cpu")}),
    "pages": (False, {}, PAGES),
    "pages-overlay": (True, OVERLAY, PAGES),
    "all-memory-overlay": (True, OVERLAY, {"memory": room("memory")}),
    "more-memory-overlay": (False, OVERLAY, {"memory": room("memory", 1)}),
    "all-memory-small-overlay": (True, OVERLAY | SMALL, PAGES | {"memory": room("memory")}),
    "device": (False, {"devices": {"rdma/hca": 2}}, {"devices": {"rdma/hca": 1}}),
    "device-overlay": (True, OVERLAY | {"devices": {"rdma/hca": 2}}, {"devices": {"rdma/hca": 1}}),
    "own-label": (True, {"labels": {"rack": "a"}}, {"require": {"rack": "a"}}),
    "other-label": (False, {}, {"require": {"rack": "a"}}),
    "other-zone": (False, {}, {"require": {ZONE: "us-east-1b"}}),
    "own-taint": (True, {"taints": [{"key": "lab", "effect": "NoExecute"}]}, {}),
    "unknown-kubernetes-label": (False, {}, {"require": {"node.kubernetes.io/lifecycle": "normal"}}),
    "unknown-aws-label": (False, {}, {"require": {RACK: "nn-0123"}}),
    "without-label": (True, {}, expression("broken", "DoesNotExist")),
    "not-that-node": (False, {}, expression(HOSTNAME, "NotIn", "ip-10-0-0-1")),
    "reserved-label": (False, {}, expression("karpenter.sh/initialized", "NotIn", "false")),
    "not-that-rack": (True, {}, expression(RACK, "NotIn", "nn-0123")),
    "preferred-label": (True, {}, {"prefer": {"rack": "a"}}),
    "preferred-node": (True, {}, {"prefer": {HOSTNAME: "ip-10-0-0-1"}}),
    "together-zone": (True, {"zone": None}, {"nodes": 2, "together": ZONE}),
    "together-zone-id": (True, {}, {"nodes": 2, "together": "topology.k8s.aws/zone-id"}),
    "together-node": (True, {}, {"nodes": 2, "accelerators": 4, "together": HOSTNAME}),
    "together-own-label": (True, {"labels": {"rack": "a"}}, {"nodes": 2, "together": "rack"}),
    "together-rack": (False, {}, {"nodes": 2, "together": RACK}),
    "scratch": (True, {}, {"mounts": {"/scratch": "scratch"}}),
}


@pytest.fixture(scope="module")
def tried(cluster, tmp_path_factory):
    """By case, each on a pool of its own: preflight's errors, and the verdict with preflight turned off."""
    project = Eks(tmp_path_factory.mktemp("cases"), cluster)
    project.prepend(UNCHECKED)
    pools = {name: pool("p4d.24xlarge", 2) | keys for name, (_, keys, _) in CASES.items()}
    pools = {name: {key: value for key, value in keys.items() if value is not None} for name, keys in pools.items()}
    project.write_pools(pools, volumes={"scratch": {"kind": "scratch", "size": "10Gi"}})
    planned = project.plan().site.pools
    for name, (_, _, keys) in CASES.items():
        keys = {key: value(planned[name]) if callable(value) else value for key, value in keys.items()}
        project.write_job(name, job(pool=name, **keys))
    plan, objects = project.plan(), render(project.directory, "dev")
    assert not plan.problems
    problems = errors(preflight(plan))

    namespace = [obj for obj in objects if obj["kind"] == "Namespace"]
    rehearsal.prepare(project.kube, [*namespace, *karpenter.adapted(karpenter.pools(plan, objects), objects)])
    taken, refused = rehearsal.submit(project.kube, [obj for obj in objects if obj["kind"] in rehearsal.JOB_KINDS])
    assert not refused
    verdicts = rehearsal.settled(project.kube, list(taken.values()))
    # Now with the patience that a refusal needs.
    verdicts += rehearsal.settled(project.kube, [taken[each.run] for each in verdicts if not each.scheduled])
    yield {
        verdict.job: ([each for each in problems if each.file == f"jobs/dev/{verdict.job}/job.yaml"], verdict)
        for verdict in verdicts
    }
    project.clean_up()


@pytest.mark.parametrize("name", CASES)
def test_preflight_and_karpenter_agree(tried, name):
    problems, verdict = tried[name]
    starts = CASES[name][0]
    assert (verdict.scheduled, not problems) == (starts, starts), (verdict.reason, problems)
    assert starts or verdict.reason.startswith("Karpenter launches no node")
    assert set(re.findall(r"-dev-([\w-]+)", verdict.reason)) <= {name}
