"""Volumes of one file system keep their handle, and a pod never has two with the same one."""

import pytest

from trainstack.workloads.pod import pod_template

EFS = {"kind": "efs", "fileSystem": "fs-01234567"}
FSX = {"kind": "fsx", "fileSystem": "fs-01234567", "mountName": "abc"}
FILESTORE = {"kind": "filestore", "instance": "data", "location": "us-central1-a", "share": "all", "ip": "10.0.0.2"}


def mounted(files, first, second):
    """The handle of each volume, the pod's claims, and each mount's volume and readOnly."""
    files.write_stack(cluster={"platform": "local"}, volumes={"data": first | {"readOnly": True}, "runs": second})
    plan = files.write_job(mounts={"/runs": "runs"}, init=[{"name": "copy", "mounts": {"/data": "data"}}]).plan()
    assert not files.problems()
    (run,), site = plan.runs, plan.site
    pod = pod_template(run, run.primary, site)["spec"]
    volumes = site.environment.volumes
    handles = [volume.objects(name, site)[0]["spec"]["csi"]["volumeHandle"] for name, volume in volumes.items()]
    claims = [each["persistentVolumeClaim"] for each in pod["volumes"] if "persistentVolumeClaim" in each]
    mounts = {
        mount["mountPath"]: (mount["name"], mount.get("readOnly", False))
        for container in (*pod["initContainers"], *pod["containers"])
        for mount in container["volumeMounts"]
        if not mount["name"].startswith("trainstack-")
    }
    return handles, claims, mounts


@pytest.mark.parametrize(
    ("volume", "handle"),
    [(EFS, "fs-01234567"), (FSX, "fs-01234567"), (FILESTORE, "modeInstance/us-central1-a/data/all")],
)
def test_a_pod_mounts_both_through_the_writable_claim(files, volume, handle):
    handles, claims, mounts = mounted(files, volume, volume)
    assert handles == [handle, handle]
    assert claims == [{"claimName": "runs"}]
    assert mounts == {"/data": ("runs", True), "/runs": ("runs", False)}


@pytest.mark.parametrize(
    ("first", "second"), [(EFS, EFS | {"accessPoint": "fsap-01"}), (EFS, FSX), ({"kind": "s3", "bucket": "data"},) * 2]
)
def test_volumes_that_the_kubelet_tells_apart_keep_their_own_claims(files, first, second):
    _, claims, mounts = mounted(files, first, second)
    assert claims == [{"claimName": "data", "readOnly": True}, {"claimName": "runs"}]
    assert mounts == {"/data": ("data", True), "/runs": ("runs", False)}
