"""Failures that people have reported, and what importing a manifest that has one does."""

import pytest

from tests.importer.helpers import SHM, batch, imported, keys, lost, mpi, pod, pytorch, template

GPU = "nvidia.com/gpu"
SIDECAR = {"annotations": {"gke-gcsfuse/volumes": "true"}}


def with_bucket(metadata, **attributes):
    csi = {"driver": "gcsfuse.csi.storage.gke.io", "volumeAttributes": {"bucketName": "data", **attributes}}
    mounts = {"volumeMounts": [SHM, {"name": "data", "mountPath": "/data"}]}
    return batch(container=mounts, metadata=metadata, volumes=[{"name": "data", "csi": csi}])


def resources(job):
    found = pod(job)["containers"][0]["resources"]
    return found["requests"][GPU], found["limits"][GPU]


def pod_annotations(job):
    return job.rendered[-1]["spec"]["template"]["metadata"]["annotations"]


CANNOT_START = {
    "a device with a request and no limit": (
        batch(container={"resources": {"requests": {GPU: 1}}}),
        ("device-count", f"{GPU}: 1"),
        lambda job: resources(job) == ("1", "1"),
    ),
    "a device whose request is not its limit": (
        batch(container={"resources": {"requests": {GPU: 6}, "limits": {GPU: 8}}}),
        ("device-count", f"{GPU}: 6"),
        lambda job: resources(job) == ("8", "8"),
    ),
    "a PyTorchJob's container of another name": (
        pytorch(Worker={"template": template("trainer")}),
        ("container-name", "- name: trainer"),
        lambda job: pod(job)["containers"][0]["name"] == "pytorch",
    ),
    "a bucket without its sidecar": (
        with_bucket({}, mountOptions="implicit-dirs"),
        ("no-gcsfuse-sidecar", "csi:"),
        lambda job: pod_annotations(job)["gke-gcsfuse/volumes"] == "true",
    ),
}
WARNED = {
    "no shared memory": (
        batch(container={"volumeMounts": []}),
        "small-shm",
        lambda job: [it["mountPath"] for it in pod(job)["containers"][0]["volumeMounts"]] == ["/dev/shm"],
    ),
    "zero workers": (
        pytorch(Master={"replicas": 1}, Worker={"replicas": 0}),
        "zero-workers",
        lambda job: [it["replicas"] for it in job.rendered[-1]["spec"]["pytorchReplicaSpecs"].values()] == [1],
    ),
    "MPI workers that are never cleaned up": (
        mpi(runPolicy={}),
        "workers-stay",
        lambda job: job.rendered[-1]["spec"]["runPolicy"]["cleanPodPolicy"] == "Running",
    ),
    "MPI workers that are told to stay": (
        mpi(runPolicy={"cleanPodPolicy": "None"}),
        "workers-stay",
        lambda job: job.rendered[-1]["spec"]["runPolicy"]["cleanPodPolicy"] == "Running",
    ),
    "the node's network with the node's resolver": (
        batch(hostNetwork=True),
        "host-dns",
        lambda job: pod(job)["dnsPolicy"] == "ClusterFirstWithHostNet",
    ),
    "a bucket that hides its folders": (
        with_bucket(SIDECAR),
        "hidden-folders",
        lambda job: pod(job)["volumes"][0]["csi"]["volumeAttributes"]["mountOptions"] == "implicit-dirs",
    ),
}


@pytest.mark.parametrize(("manifest", "error", "is_mended"), CANNOT_START.values(), ids=CANNOT_START)
def test_what_cannot_have_run_is_mended_and_named_at_its_line(files, manifest, error, is_mended):
    (job,) = imported(files, manifest).jobs
    (problem,) = job.warnings
    assert (problem.code, (files.directory / "in.yaml").read_text().split("\n")[problem.line - 1].strip()) == error
    assert is_mended(job) and not lost(job)


@pytest.mark.parametrize(("manifest", "code", "is_mended"), WARNED.values(), ids=WARNED)
def test_what_can_run_badly_is_mended_with_a_warning(files, manifest, code, is_mended):
    (job,) = imported(files, manifest).jobs
    assert [(warning.severity, warning.code) for warning in job.warnings] == [("warning", code)]
    assert is_mended(job) and not lost(job)


def test_sound_manifests_get_no_warning(files):
    sound = (with_bucket(SIDECAR, mountOptions="implicit-dirs"), mpi(), pytorch(Master={}, Worker={}))
    assert [job.warnings for job in imported(files, *sound).jobs] == [[], [], []]


def test_a_generated_name_gives_the_same_job_every_time(files):
    manifest = batch() | {"metadata": {"generateName": "Nightly_Run-"}}
    (first,), (second,) = imported(files, manifest).jobs, imported(files, manifest).jobs
    assert first.name == "nightly-run"
    assert (second.name, keys(second), second.rendered) == (first.name, keys(first), first.rendered)
