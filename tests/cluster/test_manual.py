"""The manual's examples that need a cluster or a package index, typed as a reader would. See tests/docs/examples.py."""

import shutil

import pytest

from tests.builders import ROOT
from tests.cluster.harness import clean_env, node
from tests.docs.examples import Reader, new_project, pages_with
from trainstack.cluster import names
from trainstack.local.cluster import STATE_VARIABLE, LocalCluster, throwaway

pytestmark = pytest.mark.long


def clone(reader, cluster):
    shutil.copytree(ROOT / "trainstack", reader.directory / "trainstack", ignore=shutil.ignore_patterns("__pycache__"))


def own_cluster(reader, cluster):
    """What the `generic` template describes."""
    cluster.up(["jobset"])
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "gpu"}
    size = {"cpu": "32", "memory": "120Gi", "ephemeral-storage": "500Gi", "nvidia.com/gpu": "2"}
    for obj in (runtime, *(node(f"gpu-{n}", size, {"nvidia.com/gpu.present": "true"}) for n in (0, 1))):
        cluster.kube().apply(obj)
    reader.env |= cluster.env() | {"TRAINSTACK_CONTEXT": names.LOCAL_CONTEXT}


def with_a_job(reader, cluster):
    shutil.copytree(ROOT / "jobs/dev/bart-squad", reader.directory / "jobs/dev/bart-squad")
    (reader.directory / "schemas").mkdir()


def selected(reader, cluster):
    with_a_job(reader, cluster)
    status, output = reader.type('trainstack local up -s dev && eval "$(trainstack local env)"')
    assert status == 0, output


def deployed(reader, cluster):
    selected(reader, cluster)
    status, output = reader.type("pulumi up")
    assert status == 0, output


# What a page takes for granted. Any other has the dev stack selected, on a running cluster.
BEFORE = {
    "README.md": clone,
    "clusters.md": own_cluster,
    "guarantees.md": deployed,
    "local-cluster.md": with_a_job,
    "preflight.md": with_a_job,
    "research.md": lambda reader, cluster: None,
    "sharing.md": lambda reader, cluster: None,
}


@pytest.mark.parametrize("page", pages_with("long"), ids=lambda page: page.name)
def test_a_reader_can_follow_the_page(page, tmp_path):
    project, state = new_project(tmp_path / "project"), tmp_path / "state"
    home = LocalCluster.of(project / "demo" if page.name == "research.md" else project, state).home
    with throwaway(home) as cluster:
        reader = Reader(project, clean_env(cluster) | {STATE_VARIABLE: str(state), "PULUMI_SKIP_CONFIRMATIONS": "true"})
        BEFORE.get(page.name, selected)(reader, cluster)
        reader.follow(page, ["offline", "long"])
