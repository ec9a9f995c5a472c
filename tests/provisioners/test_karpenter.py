"""What EC2 and Karpenter's AWS provider demand of a pool. tests/karpenter runs Karpenter itself."""

import pytest

from tests.builders import ENVIRONMENT
from tests.checks.stacks import EXISTING, MPI, karpenter, pool
from trainstack.plan.annotations import DO_NOT_DISRUPT
from trainstack.workloads.pod import pod_template

TAGGED = {"tags": {"karpenter.sh/discovery": "demo"}}


def node_class(files, **sections):
    planned = files.write_stack(**sections).plan().site.pools["gpu"]
    return planned.provisioner.objects(planned, ())[0].manifest["spec"]


@pytest.mark.parametrize(
    ("version", "keys", "alias"),
    [
        ("1.33", {}, "al2023@v20260724"),
        ("1.36.2", {}, "al2023@v20260724"),
        ("1.37", {}, "al2023@v20261112"),
        (None, {}, "al2023@v20261112"),
        (None, {"machine": "p3dn.24xlarge"}, "al2023@v20260724"),
        ("1.37", {"provisioner": karpenter(ami="al2023@v20260930")}, "al2023@v20260930"),
        ("1.38", {"provisioner": karpenter(ami="al2023@v20270201")}, "al2023@v20270201"),
    ],
)
def test_the_image_is_one_that_exists_for_the_clusters_version(files, version, keys, alias):
    cluster = ENVIRONMENT["cluster"] | ({"version": version} if version else {})
    assert node_class(files, cluster=cluster, **pool(**keys))["amiSelectorTerms"] == [{"alias": alias}]
    assert not files.problems()


@pytest.mark.parametrize(("listed", "first"), [([], TAGGED), (["sg-01"], {"id": "sg-01"})])
def test_efas_security_group_is_added_to_the_clusters_own(files, listed, first):
    provisioner = karpenter(securityGroups=listed, extraSecurityGroups=["sg-0efa"])
    assert node_class(files, **pool(provisioner=provisioner))["securityGroupSelectorTerms"] == [
        first,
        {"id": "sg-0efa"},
    ]
    assert not files.write_job(nodes=2).problems()


def test_reminders_stop_no_strict_stack(files):
    doubtful = karpenter(subnets=[], placementGroup="near")
    reserved = pool(capacity="reserved", reservations=["cr-01"], provisioner=doubtful)
    problems = files.write_stack(**reserved, policy={"warningsAsErrors": True}).write_job().problems()
    assert {each.code: each.severity for each in problems} == {"efa-subnet": "warning", "placement-group": "warning"}


def guarded(files, **keys):
    """Whether each role's pods have the annotation."""
    plan = files.write_job(**keys).plan()
    (run,) = plan.runs
    return [DO_NOT_DISRUPT in pod_template(run, role, plan.site)["metadata"]["annotations"] for role in run.roles]


def test_only_pods_on_spot_nodes_can_be_evicted(files):
    pools = pool(capacity="spot")["pools"] | {"cpu": pool(machine="m6i.2xlarge")["pools"]["gpu"]}
    files.write_stack(pools=pools)
    assert guarded(files, **MPI) == [False, False]
    assert guarded(files, **MPI, launcher={"pool": "cpu"}) == [False, True]


@pytest.mark.parametrize(
    ("pool_keys", "keys"),
    [
        ({"provisioner": EXISTING}, {}),
        ({}, {"priority": "lowest"}),
        ({}, {"podAnnotations": {"controller.kubernetes.io/pod-deletion-cost": "-2000000000"}}),
    ],
)
def test_a_spot_pod_keeps_the_annotation_where_no_budget_protects_it(files, pool_keys, keys):
    files.write_stack(**pool(capacity="spot", **pool_keys), priorities={"lowest": {"value": -(2**25)}})
    assert guarded(files, **keys) == [True]
