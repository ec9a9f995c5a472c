"""`trainstack check --live`, with the embedded cluster in the place of someone's own."""

import json

import pytest

from tests.builders import KARPENTER, job
from tests.cluster.harness import node
from trainstack.cluster.client import Kube, Ref
from trainstack.cluster.live.compare import compare
from trainstack.cluster.names import LOCAL_CONTEXT
from trainstack.plan.stack import plan_stack
from trainstack.spec.load import load_stack

GPU = "nvidia.com/gpu"
SIZE = {"cpu": "8", "memory": "32Gi", GPU: "2"}


def thing(api_version, kind, name, namespace=None, **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **body}


@pytest.fixture
def site(project):
    """A cluster with all that `stack` takes to be there."""
    kube, name = project.kube, project.name
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    shared = [
        thing("storage.k8s.io/v1", "StorageClass", name, provisioner="rancher.io/local-path"),
        thing("node.k8s.io/v1", "RuntimeClass", name, handler="a"),
    ]
    for obj in (
        thing("v1", "Namespace", name),
        thing("v1", "ServiceAccount", "trainer", name),
        thing("v1", "Secret", "hf", name, stringData={"token": "not-to-be-printed"}),
        thing("v1", "PersistentVolumeClaim", "data", name, spec=claim),
        node(f"{name}-good", SIZE, {name: "good"}),
        node(f"{name}-small", {"cpu": "4", "memory": "32Gi"}, {name: "small"}),
        node(f"{name}-tainted", SIZE, {name: "tainted"}, taints=[{"key": "team", "effect": "NoSchedule"}]),
        *shared,
    ):
        kube.apply(obj)
    nodes = Ref("v1", "Node")
    project.wait_for(lambda: sum("allocatable" in n["status"] for n in kube.items(nodes, labelSelector=name)) == 3)
    yield project
    for obj in shared:
        kube.delete(Ref.of(obj))


def pool(project, which, **keys):
    return {
        "machine": "box",
        "nodes": 1,
        "provisioner": {"kind": "existing", "selector": {project.name: which}},
        **keys,
    }


def stack(project, **changes):
    sections = {
        "cluster": {
            "platform": "generic",
            "context": LOCAL_CONTEXT,
            "namespace": {"name": project.name, "existing": True},
        },
        "machines": {"box": {"cpu": 8, "memory": "32Gi", "accelerators": 2}},
        "pools": {"gpu": pool(project, "good", runtimeClass=project.name)},
        "plugins": {"nvidia": {"existing": True}},
        "operators": {"pytorch": {"existing": True}},
        "volumes": {
            "data": {"kind": "claim", "existing": True, "access": "ReadWriteOnce"},
            "new": {"kind": "claim", "size": "1Gi", "storageClass": project.name},
        },
        "secrets": {"hf": {"existing": True}},
        "serviceAccounts": {"trainer": {"existing": True}},
    }
    project.write_stack({key: sections.get(key, {}) | changes.get(key, {}) for key in sections | changes})
    project.write_job("train", job(env={"T": {"secret": "hf", "key": "token"}}))


def found(project, kube=None):
    problems = compare(kube or project.kube, plan_stack(load_stack(project.directory, "dev")), [])
    return {(problem.code, problem.path.removeprefix("trainstack:")): problem for problem in problems}


def test_a_cluster_that_is_as_declared_has_no_problem_until_it_is_busy(site):
    stack(site)
    assert json.loads(site.trainstack("check", "--live", "--json").stdout)["problems"] == []
    container = {"name": "a", "image": "a", "resources": {"limits": {GPU: "1"}}}
    spec = {"nodeName": f"{site.name}-good", "serviceAccountName": "trainer", "containers": [container]}
    site.kube.apply(thing("v1", "Pod", "someones", site.name, spec=spec))
    assert "room for 0 of its 1 pods" in found(site)["live-busy", "nodes"].message


def test_every_difference_is_reported_and_nothing_is_written(site, monkeypatch):
    stack(
        site,
        cluster={"version": "1.30"},
        pools={
            "small": pool(site, "small"),
            "tainted": pool(site, "tainted"),
            "typo": pool(site, "goood", runtimeClass="absent"),
            "cloud": {"machine": "m6i.xlarge", "nodes": 1, "provisioner": KARPENTER},
        },
        volumes={
            "data": {"kind": "claim", "existing": True},
            "gone": {"kind": "claim", "existing": True},
            "new": {"kind": "claim", "size": "1Gi", "storageClass": site.name, "access": "ReadWriteMany"},
            "fast": {"kind": "claim", "size": "1Gi", "storageClass": "absent"},
            "plain": {"kind": "claim", "size": "1Gi"},
            "efs": {"kind": "efs", "fileSystem": "fs-0123abcd"},
        },
        **{key: {"absent": {"existing": True}} for key in ("secrets", "serviceAccounts", "priorities", "queues")},
    )
    site.write_job("large", job(pool="small", accelerators=0, cpu=6))
    site.write_job("barred", job(pool="tainted", env={"T": {"secret": "hf", "key": "tokn"}}))
    site.write_job("picky", job(require={"rack": "7"}, privileged=True))
    site.kube.patch(
        Ref("v1", "Namespace", name=site.name),
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}},
    )
    sent, send = set(), Kube._send

    def recording(self, method, path, *rest, **keywords):
        sent.add(method if method == "GET" else path.rpartition("/")[2])
        return send(self, method, path, *rest, **keywords)

    with monkeypatch.context() as patched:
        patched.setattr(Kube, "_send", recording)
        problems = found(site)
    assert sent == {"GET", "selfsubjectaccessreviews"}
    missing = "pools.typo.runtimeClass pools.cloud.provisioner volumes.gone volumes.fast.storageClass volumes.efs.kind"
    missing += " volumes.plain.storageClass secrets.absent serviceAccounts.absent priorities.absent queues.absent"
    differing = "pools.small.machine volumes.data.access volumes.new.storageClass cpu pool require.rack privileged"
    assert set(problems) == {
        ("live-version", "cluster.version"),
        ("live-nodes", "pools.typo.nodes"),
        *(("live-missing", path) for path in (*missing.split(), "env.T.key")),
        *(("live-mismatch", path) for path in differing.split()),
    }
    assert "asks for 6 of cpu, but the real nodes of small have 4" in problems["live-mismatch", "cpu"].message
    assert "not-to-be-printed" not in str(problems)


def test_a_user_without_rights_is_told_which(site, tmp_path):
    stack(site)
    account = Ref("v1", "ServiceAccount", site.name, "trainer", "token")
    token = site.kube.request("POST", account, {"spec": {}})["status"]["token"]
    config = json.loads(site.cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    site.env["KUBECONFIG"] = str(tmp_path / "kubeconfig")
    done = site.trainstack("check", "--live", check=False)
    assert done.returncode == 1
    assert f"may not get, create, patch, delete, list jobs in namespace {site.name}" in done.stdout
    assert "cannot check the pools' nodes" in done.stdout


def test_an_operator_that_is_declared_present_must_be(project, monkeypatch):
    stack(project)
    assert ("live-missing", "operators.pytorch") not in found(project)
    monkeypatch.setattr("trainstack.cluster.live.present.SERVES", {"pytorch": ("kubeflow.org/v1", "absentjobs")})
    assert ("live-missing", "operators.pytorch") in found(project)


def test_a_cluster_out_of_reach_is_a_problem_beside_the_others(project):
    stack(project, cluster={"context": "absent"})
    project.write_job("large", job(cpu=9))
    done = project.trainstack("check", "--live", "--json", check=False)
    assert [each["code"] for each in json.loads(done.stdout)["problems"]] == ["node-fit", "live-unreachable"]
