"""What holds for every provisioner."""

import pytest

from tests.builders import KARPENTER
from trainstack.provisioners import PROVISIONERS
from trainstack.spec.fields import kind_of

SAMPLES = {
    "karpenter": ("g6.xlarge", KARPENTER),
    "compute-class": ("g2-standard-8", {}),
    "existing": ("g6.xlarge", {"selector": {"group": "gpu"}}),
}
pytestmark = pytest.mark.parametrize("kind", PROVISIONERS, ids=kind_of)


def pool_on(files, kind, platform):
    machine, keys = SAMPLES[kind_of(kind)]
    cluster = {"platform": platform} | ({} if platform == "local" else {"context": "demo"})
    pool = {"machine": machine, "nodes": 2, "provisioner": {"kind": kind_of(kind), **keys}}
    return files.write_stack(cluster=cluster, pools={"gpu": pool}).write_job().run().primary.pool


def test_its_pods_select_and_tolerate_its_nodes(files, kind):
    pool = pool_on(files, kind, kind.platform or "generic")
    assert not files.problems()
    assert pool.selector and pool.selector.items() <= pool.labels.items()
    assert {*(taint.key for taint in pool.taints), *kind.added_taints} <= {each["key"] for each in pool.tolerations}


def test_it_declares_objects_only_if_it_launches_nodes_and_names_their_apis(files, kind):
    pool = pool_on(files, kind, kind.platform or "generic")
    versions = {each.manifest["apiVersion"] for each in pool.node_source.objects(pool, ())}
    assert bool(versions) == pool.autoscaled != pool.preexisting
    assert versions == {version for version, _ in pool.provisioner.required_apis()}


def test_it_is_refused_on_a_platform_where_it_launches_nothing(files, kind):
    pool_on(files, kind, "generic")
    assert [problem.code for problem in files.problems()] == ["provisioner"] * bool(kind.platform)


def test_the_embedded_cluster_simulates_its_nodes(files, kind):
    pool = pool_on(files, kind, "local")
    nodes = [each.manifest for each in pool.node_source.objects(pool, ())]
    assert [node["kind"] for node in nodes] == ["Node", "Node"]
    assert all(pool.selector.items() <= node["metadata"]["labels"].items() for node in nodes)
