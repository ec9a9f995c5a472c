"""`trainstack rehearse` on pools that Karpenter fills."""

import json
import re

from tests.builders import ROOT
from tests.checks.stacks import MPI, TORCH, pod
from tests.karpenter.eks import pool


def test_prod_is_scheduled_on_nodes_that_karpenter_launched(files):
    done = files.trainstack("rehearse", "-C", str(ROOT), "-s", "prod", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    jobs = json.loads(done.stdout)["jobs"]
    # A NodeClaim is named for its pool and five letters; a fixed node would end in node-N.
    assert {job["job"]: [node.rpartition("-")[0] for node in job["nodes"]] for job in jobs} == {
        "llama-trainium": ["trainstack-prod-trainium"] * 4,
        "nccl-test": ["trainstack-prod-h100"] * 4,
    }


def test_jobs_take_turns_and_one_that_gets_no_node_has_karpenters_reason(files):
    lab = {"machine": "g5.12xlarge", "nodes": 1, "provisioner": {"kind": "existing", "selector": {"lab": "a"}}}
    files.write_stack(
        pools={"gpu": pool("p5.48xlarge", 2), "lab": lab}, queues={"team": {"quota": {"gpu": {"nodes": 2}}}}
    )
    files.write_job("first", **TORCH, queue="team", mounts={"/a": "shared"})
    files.write_job("second", **MPI, queue="team", require={"topology.k8s.aws/zone-id": "use1-az1"})
    files.write_job("fixed", pool="lab")
    # Only a patch can ask for this.
    files.write_job("no-claim", **pod(volumes=[{"name": "a", "persistentVolumeClaim": {"claimName": "absent"}}]))

    done = files.trainstack("rehearse", "--json")
    assert done.returncode == 1, done.stderr
    jobs = {job["job"]: job for job in json.loads(done.stdout)["jobs"]}
    assert {name: (job["scheduled"], job["bound"]) for name, job in jobs.items()} == {
        "first": (True, 2),
        "second": (True, 3),
        "fixed": (True, 1),
        "no-claim": (False, 0),
    }
    assert jobs["first"]["nodes"] == jobs["second"]["nodes"]
    assert jobs["fixed"]["nodes"] == ["demo-dev-lab-node-0"]
    assert "topology.k8s.aws/zone-id" in jobs["second"]["notes"][-1]
    assert re.match("Karpenter launches no node: .*absent", jobs["no-claim"]["reason"])
