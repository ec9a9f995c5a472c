"""What `check --live` makes of the namespace's Pod Security level."""

from types import SimpleNamespace

import pytest

from tests.checks.stacks import Case, pod
from trainstack.cluster.live.present import namespace

CONFINED = pod(securityContext={"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}})


@pytest.mark.parametrize(
    ("level", "keys", "paths"),
    [
        ("baseline", {"capabilities": ["CHOWN"]}, []),
        ("baseline", {"capabilities": ["SYS_PTRACE"]}, ["capabilities"]),
        ("restricted", {}, [""]),
        ("restricted", CONFINED, []),
    ],
)
def test_pods_that_the_namespace_would_refuse_are_reported(files, level, keys, paths):
    kube = SimpleNamespace(get=lambda path: {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}})
    assert [problem.path for problem in namespace(kube, Case(keys).write(files).plan())] == paths
