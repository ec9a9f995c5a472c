"""A cluster with Karpenter. `make test-karpenter` runs these tests, and `make test` does not."""

import pytest

from tests.karpenter.eks import NODE_CLASS_CRD, Eks
from trainstack.local.cluster import throwaway


@pytest.fixture(scope="session")
def cluster():
    with throwaway() as shared:
        shared.up(["pytorch", "mpi", "kueue", "karpenter"])
        shared.kube().apply(NODE_CLASS_CRD)
        yield shared


@pytest.fixture
def eks(cluster, tmp_path):
    project = Eks(tmp_path, cluster)
    yield project
    project.clean_up()
