"""Real JAX in an `mpi` job that is given the lead's address, as jobs/dev/bart-squad is."""

from pathlib import Path

import pytest

from tests.kubelet.jobs import SMALL

SCRIPTS = Path(__file__).with_name("scripts")


@pytest.fixture(scope="module")
def runs(deploy, libraries):
    job = SMALL | {
        "kind": "mpi",
        "nodes": 2,
        "command": ["/job/psum.sh"],
        "mounts": SMALL["mounts"] | {str(libraries): "libraries"},
        "retries": 0,
    }
    files = {name: (SCRIPTS / name).read_text() for name in ("psum.sh", "psum.py")}
    env = {"LEAD_NODE": "$(TRAINSTACK_LEAD)", "PYTHONPATH": f"{libraries}/lib/python3.12/site-packages"}
    four = {"env": env | {"PYTHON": f"{libraries}/bin/python"}}
    # Under Open MPI 5, JAX learns its rank through mpi4py, which this image's Python has.
    five = {"env": env | {"PYTHON": "python3"}, "image": "localhost/pytorch:2.13"}
    return deploy({"openmpi4": (job | four, files), "openmpi5": (job | five, files)})


@pytest.mark.parametrize("job", ["openmpi4", "openmpi5"])
def test_two_pods_form_one_group_and_sum_across_it(runs, job):
    reports = sorted(runs.reports(job, "launcher"), key=lambda each: each["process"])
    assert reports == [{"process": n, "devices": 2, "sum": 3, "host": f"{runs.name(job)}-worker-{n}"} for n in (0, 1)]
