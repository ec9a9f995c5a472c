"""Public manifests, imported and put before the real API server and operators."""

import json

import pytest

from tests.builders import SHARED, Files
from tests.cluster.harness import node
from tests.importer import corpus
from tests.importer.helpers import MANIFESTS, batch, dump, gpus, imported, keys, lost
from trainstack.cluster.client import Ref
from trainstack.cluster.names import LOCAL_CONTEXT

_STRICT = {"dryRun": "All", "fieldValidation": "Strict"}
# By the end of the file's name: the keys for which preflight refuses it. Each holds a placeholder, but for the last.
AT_FAULT = {
    "standard-tf-mnist-train-v5e": {"bucket", "serviceAccount"},
    "standard-tf-mnist-train": {"bucket", "serviceAccount"},
    "axolotl-training-job": {"bucket"},
    "fine-tune-l4": {"bucket"},
    "gemma-finetune": {"image"},
    "gke-a100-jax-job": {"image"},
    "training_singlehost": {"bucket", "image"},
    "nccl-tests": {"image"},
    "llama_compile": {"image"},
    "llama_train": {"image"},
    # It takes its rank from the fourth part of the pod's name.
    "stable-diffusion-eks": {"todo[0]"},
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if not (SHARED / "manifests").is_dir():
        pytest.skip("the public manifests are not beside this checkout")
    scratch = tmp_path_factory.mktemp("corpus")
    return corpus.import_each(corpus.manifests(scratch), scratch)


@pytest.fixture
def own_jobs(tmp_path):
    return imported(Files(tmp_path).write_stack(cluster={"platform": "local"}), *sorted(MANIFESTS.iterdir())).jobs


def dry_run(kube, obj):
    """Also as the pods that it makes, since a CRD's schema knows few of the rules for pods."""
    obj = obj | {"metadata": obj["metadata"] | {"namespace": "default"}}
    kube.create(obj, **_STRICT)
    spec = obj.get("spec", {})
    for role in (spec.get("pytorchReplicaSpecs") or spec.get("mpiReplicaSpecs") or {}).values():
        template = json.loads(json.dumps(role["template"]))
        if spec.get("mpiReplicaSpecs"):
            added = [{"name": name, "emptyDir": {}} for name in ("mpi-job-config", "ssh-auth")]
            template["spec"]["volumes"] = template["spec"].get("volumes", []) + added
        pods = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "pods"}, "template": template}
        kube.request("POST", Ref("v1", "PodTemplate", "default"), pods, **_STRICT)


def test_every_difference_has_a_reason(outcomes):
    assert len(outcomes) >= 45
    assert {outcome.file.name: lost(outcome.job) for outcome in outcomes if lost(outcome.job)} == {}


def test_preflight_refuses_only_what_cannot_work(outcomes):
    refused = {
        outcome.file.stem.rpartition("--")[2]: {problem.path.rpartition(".")[2] for problem in outcome.errors}
        for outcome in outcomes
        if outcome.errors
    }
    assert refused == AT_FAULT


def test_the_api_server_accepts_all_that_was_imported(outcomes, kube):
    for outcome in outcomes:
        for obj in outcome.job.rendered:
            dry_run(kube, obj)


def test_the_api_server_accepts_the_unusual_manifests_too(own_jobs, kube):
    for job in own_jobs:
        for obj in job.rendered:
            dry_run(kube, obj)


def test_what_kubectl_prints_imports_as_its_manifest_did(project, tmp_path):
    file = MANIFESTS / "everything-job.yaml"
    project.run("kubectl", "create", "namespace", project.namespace)
    project.run("kubectl", "apply", "-n", project.namespace, "-f", file)
    printed = project.run("kubectl", "get", "-n", project.namespace, "-f", file, "-o", "yaml", "--show-managed-fields")
    (live,) = imported(Files(tmp_path / "live"), printed.stdout).jobs
    (written,) = imported(Files(tmp_path / "written"), file).jobs
    assert lost(live) == []
    assert keys(live)["original"] == keys(written)["original"] | {"namespace": project.namespace}
    # The server writes quantities in its own way, and spells out defaults that are as well kept.
    respelt = ("memory", "pullPolicy", "patch", "original")
    assert {key: keys(live)[key] for key in keys(live) if key not in respelt} == {
        key: keys(written)[key] for key in keys(written) if key not in respelt
    }


def test_a_job_without_labels_is_read_back_with_nothing_lost(project, tmp_path):
    project.run("kubectl", "create", "namespace", project.namespace)
    project.run("kubectl", "create", "job", "bare", "-n", project.namespace, "--image", "example.com/train:1")
    printed = project.run("kubectl", "get", "job", "bare", "-n", project.namespace, "-o", "json")
    assert lost(imported(Files(tmp_path / "live"), printed.stdout).jobs[0]) == []


def test_a_job_without_a_selector_lands_on_a_node_unlike_the_guess(project, tmp_path):
    """Through a queue, since Kueue adds a flavor's labels to the pods."""
    name = f"{project.name}-small"
    project.kube.apply(node(name, {"cpu": "2", "memory": "4Gi", "nvidia.com/gpu": "2"}, {project.name: "gpu"}))
    cpu = {"machine": "m6i.large", "nodes": 1, "provisioner": {"kind": "existing", "selector": {project.name: "cpu"}}}
    queues = {"main": {"default": True, "quota": {"cpu": {"nodes": 1}}}}
    cluster = {"platform": "generic", "context": LOCAL_CONTEXT}
    project.write_stack({"cluster": cluster, "pools": {"cpu": cpu}, "queues": queues})
    terms = [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [name]}]}]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    (tmp_path / "job.yaml").write_text(dump(batch(container=gpus(2), affinity=affinity)))
    project.trainstack("import", str(tmp_path / "job.yaml"))
    project.up()
    (pod,) = project.running("train", 1)
    assert (pod["spec"]["nodeName"], pod["spec"].get("nodeSelector", {})) == (name, {})


def test_the_public_workloads_deploy_and_are_scheduled(outcomes, project):
    project.write_stack({"pools": {"gpu": {"machine": "p4d.24xlarge", "nodes": 2}}})
    workloads = [outcome for outcome in outcomes if outcome.file.name[0].isdigit()]
    project.trainstack("import", *(str(outcome.file) for outcome in workloads))
    project.up()
    for outcome, pods in zip(workloads, (1, 2, 2, 3, 3), strict=True):
        assert len(project.running(outcome.job.name, pods)) == pods
