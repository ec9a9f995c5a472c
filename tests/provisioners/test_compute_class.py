"""What GKE's manual demands of a ComputeClass."""

import pytest

from tests.checks.stacks import GKE
from trainstack.hardware.resources import DISK
from trainstack.spec.quantities import GI

RESERVED = {"capacity": "reserved", "reservations": ["training"]}


def planned(files, **keys):
    pool = files.write_stack(**GKE | {"pools": {"gpu": GKE["pools"]["gpu"] | keys}}).plan().site.pools["gpu"]
    (declared,) = pool.provisioner.objects(pool, ())
    return pool, declared.manifest["spec"]


@pytest.mark.parametrize(
    ("machine", "keys", "count"),
    [
        ("a3-highgpu-1g", RESERVED, 2),
        ("a3-ultragpu-8g", RESERVED, 32),
        ("a2-highgpu-2g", RESERVED, None),
        ("a3-highgpu-8g", {}, None),
    ],
)
def test_a_reservation_counts_the_machines_local_ssds(files, machine, keys, count):
    _, spec = planned(files, machine=machine, **keys)
    assert spec["priorities"][0]["storage"].get("localSSDCount") == count
    assert not files.problems()


def test_pods_then_have_the_local_ssd_and_not_the_boot_disk(files):
    boot, local = (planned(files, machine="a2-ultragpu-1g", disk="2Ti", **keys)[0] for keys in ({}, RESERVED))
    assert local.allocatable[DISK] < 375 * GI < boot.allocatable[DISK]


def test_labels_and_taints_are_in_the_rule_where_older_versions_take_them(files):
    _, spec = planned(files, labels={"team": "vision"}, taints=[{"key": "team", "value": "vision"}])
    (rule,) = spec["priorities"]
    assert rule["nodeLabels"] == {"team": "vision"}
    assert rule["taints"] == [{"key": "team", "value": "vision", "effect": "NoSchedule"}]
    assert "nodePoolConfig" not in spec
