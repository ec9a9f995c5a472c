"""The keeper as a real pod under its Role, from an image that has Python and none of its libraries."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pip
import pytest

from tests.cluster.faults import Relay
from tests.cluster.harness import Project
from tests.kubelet import jobs, node, tutorial
from tests.kubelet.runs import patiently
from trainstack.cluster import names
from trainstack.cluster.client import Ref
from trainstack.runs.keeper_code import LIBRARIES

pytestmark = [pytest.mark.xdist_group("kubelet"), pytest.mark.long]

# The wheels are downloaded for this Python, so the image needs the same version.
IMAGE = {(3, 11): "localhost/debian:12", (3, 12): "localhost/pytorch:2.13"}.get(sys.version_info[:2])


class PodRelay(Relay):
    """The sandbox has no kube-proxy, and its API server listens on loopback."""

    def server_bind(self):
        self.server_address = (node.ADDRESS, 0)
        super().server_bind()


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """pip, and each library at the keeper's pin. A module's fixture runs outside the sandbox, so it has a network."""
    folder = tmp_path_factory.mktemp("keeper") / "wheels"  # the pod may not read one that pytest makes
    shutil.copytree(Path(pip.__file__).parent, folder / "python/pip")
    download = "download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder, *LIBRARIES
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    return folder


@pytest.mark.skipif(not IMAGE, reason="no image here has this version of Python")
def test_the_pod_installs_its_libraries_and_runs_a_pipeline(real_cluster, wheels, tmp_path):
    project = Project(tmp_path, real_cluster)
    project.write_stack(tutorial.sections() | {"keeper": {"image": IMAGE}})
    step = jobs.SMALL | {"kind": "batch", "command": ["sh", "/job/step.sh"], "keep": 0}
    project.write_job("first", step, {"step.sh": "until [ -e $TRAINSTACK_OUTPUT/go ]; do sleep 0.2; done; echo done 1"})
    project.write_job("second", step | {"after": ["first"]}, {"step.sh": "echo done 2"})
    project.up()
    kube, name, relay = project.kube, f"{project.label}-keeper", PodRelay(real_cluster)
    deployment = Ref("apps/v1", "Deployment", project.namespace, name)

    shutil.copytree(wheels, real_cluster.file("/run/wheels"))
    env = {"KUBERNETES_SERVICE_HOST": "kubernetes.default.svc", "KUBERNETES_SERVICE_PORT": relay.server_address[1]}
    env |= {"PYTHONPATH": "/wheels/python", "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": "/wheels"}
    pod = kube.get(deployment)["spec"]["template"]["spec"]
    pod["hostAliases"] = [{"ip": node.ADDRESS, "hostnames": ["kubernetes.default.svc"]}]
    pod["volumes"].append({"name": "wheels", "hostPath": {"path": "/run/wheels"}})
    pod["containers"][0]["volumeMounts"].append({"name": "wheels", "mountPath": "/wheels"})
    pod["containers"][0]["env"] += [{"name": key, "value": str(value)} for key, value in env.items()]
    # Without its label, the embedded cluster ends the process that stood in for it.
    unlabelled = {"labels": {names.ROLE: None}}
    kube.patch(deployment, {"metadata": unlabelled, "spec": {"replicas": 1, "template": {"spec": pod}}})

    def keeper_pod():
        found = project.items("v1", "Pod", labelSelector="app.kubernetes.io/name=trainstack-keeper")
        return found[0] if found and found[0]["status"]["phase"] == "Running" else None

    def log(**query):
        return "\n".join(kube.lines(Ref("v1", "Pod", project.namespace, pod_name, "log"), **query))

    def beats():
        assert not keeper_pod()["status"]["containerStatuses"][0]["restartCount"], log(previous="true")
        assert "no heartbeat" not in log(), log()
        lease = kube.get(Ref("coordination.k8s.io/v1", "Lease", project.namespace, name))
        return lease["spec"].get("holderIdentity") == pod_name

    pod_name = patiently(keeper_pod, "the keeper's pod")["metadata"]["name"]
    patiently(beats, "the pod's heartbeat")
    (first,) = project.uids("first")
    volume = real_cluster.file(tutorial.sections()["volumes"]["runs"]["path"])
    patiently((volume / "dev" / first).exists, "the first step")
    (volume / "dev" / first / "go").touch()
    patiently(lambda: log().count("its `keep` period had passed") == 2, "both steps to end and be deleted")

    assert "released second-" in log()
    status = json.loads(project.trainstack("status", "--json").stdout)
    assert [each["outcome"] for each in status["runs"]] == ["succeeded"] * 2 and not project.jobs()
    assert (status["keeper"]["state"], status["keeper"]["trouble"]) == ("alive", None)
    assert "done 2" in project.trainstack("logs", "second").stdout
    kube.delete(deployment)
    relay.cut()
