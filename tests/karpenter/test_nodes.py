"""What Karpenter makes of a stack's NodePools, and when it takes their nodes away."""

from pathlib import Path

from tests.builders import job
from tests.checks.stacks import MPI, TORCH
from tests.cluster.harness import wait_for
from tests.karpenter.eks import NODE_CLAIMS, NODE_POOLS, holds, pool
from trainstack.cluster import names
from trainstack.cluster.client import Ref

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# Shortens the wait for a NodePool's deletion.
IMPATIENT = """
import pulumi

def hurry(args):
    if args.type_ == "kubernetes:karpenter.sh/v1:NodePool":
        args.props["metadata"]["annotations"]["pulumi.com/timeoutSeconds"] = "15"
        return pulumi.ResourceTransformationResult(args.props, args.opts)

pulumi.runtime.register_stack_transformation(hurry)
"""


def test_karpenter_listens_on_no_port(cluster):
    def listeners(name):
        process = Path(f"/proc/{cluster.daemons.pids()[name]}")
        rows = [line.split() for table in ("tcp", "tcp6") for line in (process / "net" / table).open()]
        own = {file.resolve().name for file in (process / "fd").iterdir()}
        return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]

    assert listeners("kube-apiserver")
    assert not listeners("karpenter")


def test_from_zero_each_job_gets_the_nodes_that_it_needs_and_no_more(eks):
    reserved = {"capacity": "reserved", "reservations": ["cr-0123abcd"]}
    eks.write_pools(
        {
            "whole": pool("p5.48xlarge", 4, **reserved),
            "shared": pool("g5.12xlarge", 4, capacity="spot"),
            "trainium": pool("trn1.32xlarge", 4),
            "unused": pool("m6i.2xlarge", 4),
        }
    )
    eks.write_job("whole", job(pool="whole", **TORCH | {"nodes": 3}))
    eks.write_job("shared", job(pool="shared", nodes=6, accelerators=1, efa=0))
    eks.write_job("trainium", job(pool="trainium", **TORCH))
    stray = {"containers": [{"name": "main", "image": "example.com/web:1"}]}
    eks.up()
    metadata = {"name": "stray", "namespace": eks.namespace}
    eks.kube.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": stray})

    used = {name: eks.nodes_of(name, pods) for name, pods in (("whole", 3), ("shared", 6), ("trainium", 2))}
    wait_for(lambda: any("did not tolerate" in each for each in eks.refusals()), "the stray pod to be refused")
    assert {name: len(eks.claims(name)) for name in (*used, "unused")} == {
        "whole": 3,
        "shared": 2,
        "trainium": 2,
        "unused": 0,
    }
    assert used == {name: eks.nodes(name) for name in used}

    def plugins():
        pods = eks.kube.items(Ref("v1", "Pod", "kube-system"), fieldSelector="status.phase=Running")
        return {name: sum(pod["spec"]["nodeName"] in nodes for pod in pods) for name, nodes in used.items()}

    wait_for(lambda: plugins() == {"whole": 6, "shared": 4, "trainium": 4}, "two plugins on each node")


def test_nodes_caps_a_pool_and_those_that_wait_get_its_nodes_next(eks):
    eks.write_pools({"gpu": pool("p4d.24xlarge", 2), "cpu": pool("m6i.2xlarge", 3)})
    eks.write_job("gpu", job(pool="gpu", matrix={"N": [1, 2, 3]}))
    eks.write_job("cpu", job(pool="cpu", cpu=5, matrix={"N": [1, 2, 3, 4, 5]}))
    eks.up()
    gpu, cpu = eks.nodes_of("gpu", 2), eks.nodes_of("cpu", 3)
    wait_for(lambda: sum("limits" in each for each in eks.refusals()) >= 3, "three pods to be over the limits")

    eks.finish(eks.running("gpu")[0]["metadata"]["labels"][names.RUN])
    wait_for(lambda: all("nodeName" in pod["spec"] for pod in eks.pods("gpu")), "the third run")
    assert (eks.nodes("gpu"), eks.nodes("cpu")) == (gpu, cpu)
    assert (len(eks.claims("gpu")), len(eks.claims("cpu"))) == (2, 3)


def test_a_queued_job_gets_nodes_once_it_is_admitted_and_its_launcher_after_its_workers(eks):
    pools = {"gpu": pool("p4d.24xlarge", 6), "cpu": pool("m6i.2xlarge", 2)}
    eks.write_pools(pools, queues={"team": {"default": True, "quota": {"gpu": {"nodes": 3}, "cpu": {"nodes": 1}}}})
    eks.write_job("first", job(**MPI))
    eks.up()
    # Its launcher fits beside a worker.
    first = eks.nodes_of("first", 3)
    eks.write_job("second", job(**MPI | {"nodes": 3}, launcher={"pool": "cpu"}))
    eks.up()

    def held():
        statuses = [each.get("status", {}) for each in eks.items("kueue.x-k8s.io/v1beta2", "Workload")]
        return any(each["reason"] == "Pending" for status in statuses for each in status.get("conditions", ()))

    wait_for(held, "Kueue to hold the second")
    assert not eks.pods("second")
    assert (len(first), len(eks.claims("gpu")), len(eks.claims("cpu"))) == (2, 2, 0)

    eks.finish("first")
    second = eks.nodes_of("second", 4)
    assert first < second == eks.nodes("gpu") | eks.nodes("cpu")
    assert (len(eks.claims("gpu")), len(eks.claims("cpu"))) == (3, 1)


def test_a_node_goes_after_five_empty_minutes_and_never_under_a_job(eks):
    eks.write_pools({"gpu": pool("p4d.24xlarge", 4), "recent": pool("p4d.24xlarge", 1)})
    # It uses an eighth of each of two nodes.
    eks.write_job("running", job(nodes=2, accelerators=1, onePerNode=True))
    eks.write_job("ended", job(nodes=2))
    eks.write_job("recent", job(pool="recent"))
    eks.up()
    running, ended, recent = eks.nodes_of("running", 2), eks.nodes_of("ended", 2), eks.nodes_of("recent")
    before = pods_of(eks, "running")
    assert len(running | ended) == 4
    eks.finish("ended")
    eks.finish("recent")

    def left():
        eks.idle("recent", minutes=1)
        eks.idle("gpu", minutes=6)
        return not ended & eks.nodes("gpu")

    wait_for(left, "the empty nodes to go", 180)
    assert (eks.nodes("gpu"), eks.nodes("recent")) == (running, recent)
    # A NodeClaim goes a moment after its node, so those of the empty nodes may still be terminating.
    claims = [*eks.claims("gpu"), *eks.claims("recent")]
    staying = [claim for claim in claims if "deletionTimestamp" not in claim["metadata"]]
    assert {claim["status"]["nodeName"] for claim in staying} == running | recent
    assert pods_of(eks, "running") == before


def test_editing_a_pool_rolls_no_node_under_a_job(eks):
    def write(**keys):
        eks.write_pools({name: pool("p4d.24xlarge", **keys) for name in ("gpu", "control")})

    write(nodes=3)
    eks.write_job("guarded", job())
    # For these, the NodePool's budget is the only guard.
    bare = {"podAnnotations": {DO_NOT_DISRUPT: "false"}}
    eks.write_job("bare", job(**bare))
    eks.write_job("control", job(pool="control", **bare))
    eks.up()
    eks.running(count=3)
    before = {name: pods_of(eks, name) for name in ("guarded", "bare", "control")}
    nodes = eks.nodes("gpu")

    write(nodes=4, labels={"release": "next"})
    eks.up()
    wait_for(lambda: all(holds(claim, "Drifted") for claim in eks.claims("gpu")), "the nodes to have drifted")
    # Without the budget Karpenter does roll a node, and it takes the one that drifted first.
    eks.kube.patch(NODE_POOLS.named(f"{eks.label}-control"), {"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}})
    wait_for(lambda: not pods_of(eks, "control").keys() & before["control"].keys(), "the control to be evicted", 180)

    assert {name: pods_of(eks, name) for name in ("guarded", "bare")} == {
        name: before[name] for name in ("guarded", "bare")
    }
    assert eks.nodes("gpu") == nodes
    assert len(eks.claims("gpu")) == 2


def test_a_reclaimed_spot_node_evicts_its_pod_which_can_then_save(eks):
    eks.write_pools({"spot": pool("g6.2xlarge", 2, capacity="spot"), "control": pool("g6.2xlarge", 2)})
    for name in ("spot", "control"):
        eks.write_job(name, job(pool=name))
    eks.up()
    eks.running(count=2)
    spot, control = pods_of(eks, "spot"), pods_of(eks, "control")

    # As AWS's provider does on an interruption notice.
    for claim in (*eks.claims("control"), *eks.claims("spot")):
        eks.kube.delete(NODE_CLAIMS.named(claim["metadata"]["name"]))
    wait_for(lambda: not eks.nodes("spot") & set(spot.values()), "the spot node to be drained")
    wait_for(lambda: set(pods_of(eks, "spot").values()) - {None, *spot.values()}, "a new pod on another node")
    # With do-not-disrupt the drain waits, and a reclaimed machine would stop under the pod.
    assert pods_of(eks, "control") == control
    assert any("deletionTimestamp" in claim["metadata"] for claim in eks.claims("control"))


def test_removing_a_pool_waits_for_its_nodes_and_for_another_stacks_pod_on_them(eks):
    eks.prepend(IMPATIENT)
    kept = {"kept": pool("m6i.2xlarge", 1)}
    eks.write_pools(kept | {"gpu": pool("p4d.24xlarge", 2)})
    eks.write_job("own", job())
    eks.up()
    (own,) = eks.running("own")
    spec = {key: own["spec"][key] for key in ("nodeSelector", "tolerations")}
    spec["containers"] = [{key: own["spec"]["containers"][0][key] for key in ("name", "image", "resources")}]
    metadata = {"name": eks.name, "namespace": "default", "annotations": {DO_NOT_DISRUPT: "true"}}
    eks.kube.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    theirs = Ref("v1", "Pod", "default", eks.name)
    node = wait_for(lambda: eks.kube.get(theirs)["spec"].get("nodeName"), "their pod's node")
    eks.finish("own")

    node_pool = NODE_POOLS.named(f"{eks.label}-gpu")
    eks.remove_job("own")
    eks.write_pools(kept)
    done = eks.up(check=False)
    assert done.returncode and "foregroundDeletion" in done.stdout, done.stdout
    wait_for(lambda: eks.nodes("gpu") == {node}, "the empty node to go")
    assert "deletionTimestamp" not in eks.kube.get(theirs)["metadata"]

    eks.kube.delete(theirs)
    wait_for(lambda: not eks.kube.get(node_pool), "the NodePool to go")
    eks.up()
    assert not eks.nodes("gpu")


def pods_of(eks, name):
    return {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in eks.pods(name)}
