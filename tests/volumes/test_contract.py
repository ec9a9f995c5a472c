"""What holds for every kind of volume."""

import pytest

from tests.builders import ENVIRONMENT
from trainstack.spec.fields import kind_of
from trainstack.volumes import VOLUMES
from trainstack.workloads.pod import pod_template

SAMPLES = {
    "host-path": {"path": "/mnt/data"},
    "claim": {"size": "1Gi"},
    "gcsfuse": {"bucket": "data", "persistent": True},
    "fsx": {"fileSystem": "fs-01234567", "mountName": "abc"},
    "efs": {"fileSystem": "fs-01234567"},
    "s3": {"bucket": "data"},
    "filestore": {"instance": "data", "location": "us-central1-a", "share": "all", "ip": "10.0.0.2"},
    "nfs": {"server": "files", "path": "/data"},
    "scratch": {},
}


@pytest.fixture(params=map(kind_of, VOLUMES))
def mounting(request, files):
    """Writes a job that mounts such a volume on a platform, and returns its plan."""

    def write(platform="local", **keys):
        cluster = {"platform": platform} if platform == "local" else ENVIRONMENT["cluster"] | {"platform": platform}
        files.write_stack(cluster=cluster, volumes={"data": {"kind": request.param, **SAMPLES[request.param]}})
        return files.write_job(mounts={"/data": "data"}, **keys).plan()

    return write


def test_a_pod_refers_to_the_claim_that_the_stack_creates(mounting, files):
    plan = mounting()
    (run,), volume = plan.runs, plan.site.environment.volumes["data"]
    source = pod_template(run, run.primary, plan.site)["spec"]["volumes"][0]
    claims = [each for each in volume.objects("data", plan.site) if each["kind"] == "PersistentVolumeClaim"]
    assert not files.problems() and len(source) == 2 and source["name"] == "data"
    assert source.get("persistentVolumeClaim", {}).get("claimName") == volume.claim("data")
    assert [each["metadata"]["name"] for each in claims] == [volume.claim("data")] * volume.creates_claim("data")
    assert all(each["spec"]["accessModes"] == [volume.access_mode] for each in claims)


def test_its_data_stays_unless_it_is_marked_disposable(mounting):
    site = mounting().site
    volume = site.environment.volumes["data"]
    assert not volume.is_disposable("data")
    for each in (each for each in volume.objects("data", site) if each["kind"] == "PersistentVolume"):
        assert (each["spec"]["persistentVolumeReclaimPolicy"], each["spec"]["csi"]["driver"]) == (
            "Retain",
            volume.driver,
        )


@pytest.mark.parametrize("platform", ["eks", "gke", "generic"])
def test_it_is_refused_where_it_has_no_driver(mounting, files, platform):
    volume = mounting(platform).site.environment.volumes["data"]
    assert ("volume-platform" in {problem.code for problem in files.problems()}) == (platform not in volume.platforms)


def test_output_that_would_not_last_draws_a_warning(mounting, files):
    volume = mounting("eks", output="/data").site.environment.volumes["data"]
    assert volume.durable or "output-not-durable" in {problem.code for problem in files.problems()}
