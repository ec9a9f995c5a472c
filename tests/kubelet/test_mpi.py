"""Real Open MPI over ssh, in images that have no configuration for either."""

import pytest

from tests.kubelet.jobs import AWKWARD, TOKEN
from tests.kubelet.runs import patiently

pytestmark = pytest.mark.xdist_group("kubelet")

each_version = pytest.mark.parametrize("version", [4, 5])


@each_version
def test_all_ranks_agree_on_an_all_reduce(runs, version):
    job = f"openmpi{version}"
    reports = runs.reports(job, "launcher")
    assert [(each["rank"], each["sum"], each["version"]) for each in reports] == [(n, 10, version) for n in range(4)]
    assert [each["host"] for each in reports] == [f"{runs.name(job)}-worker-{n}" for n in (0, 0, 1, 1)]


@each_version
def test_every_rank_sees_the_jobs_environment_and_arguments(runs, version):
    reports = runs.reports(f"openmpi{version}", "launcher")
    assert len(reports) == 4
    for report in reports:
        env = report["env"]
        assert (env["AWKWARD"], env["TOKEN"], env["TRAINSTACK_WORLD_SIZE"]) == (AWKWARD, TOKEN, "4")
        assert env["POD"] == report["host"]
        assert report["lead"] == reports[0]["env"]["POD_IP"]
        assert (report["args"], report["directory"]) == ([AWKWARD], "/job")


@pytest.mark.parametrize("job", ["openmpi4", "openmpi5", "mpich", "mpi-bug"])
def test_the_workers_are_gone_afterwards(runs, job):
    runs.end(job)
    patiently(lambda: not runs.pods(job), "the workers to go")


def test_it_runs_without_root(runs):
    assert [(each["user"], each["sum"]) for each in runs.reports("mpi-user", "launcher")] == [(1000, 3), (1000, 3)]


@each_version
def test_losing_a_worker_starts_all_ranks_again_at_the_price_of_one_retry(runs, version):
    job = f"mpi{version}-loses-worker"
    assert [each["sum"] for each in runs.reports(job, "launcher")] == [3, 3]
    assert [pod["status"]["phase"] for pod in runs.pods(job, "launcher")] == ["Failed", "Succeeded"]


def test_an_evicted_launcher_does_not_pass_for_a_success(runs):
    assert [each["rank"] for each in runs.reports("mpi-loses-launcher", "launcher")] == [0]


def test_a_rank_that_always_fails_ends_the_job_within_its_retries(runs):
    assert runs.end("mpi-bug") == "failed"
    assert (runs.output("mpi-bug") / "attempts").read_text().split() == ["0", "0"]
    launchers = runs.pods("mpi-bug", "launcher")
    assert [pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] for pod in launchers] == [3, 3]


def test_mpich_runs_over_an_images_own_ssh(runs):
    reports = sorted(runs.reports("mpich", "launcher"), key=lambda each: each["rank"])
    run = runs.name("mpich")
    assert reports == [{"rank": n, "sum": 10, "host": f"{run}-worker-{n // 2}", "run": run} for n in range(4)]
