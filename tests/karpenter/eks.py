"""A project for EKS that real Pulumi deploys to the embedded cluster, where Karpenter takes its NodePools."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.builders import KARPENTER
from tests.cluster.harness import SAVE_ONCE, Project
from trainstack.cluster import names
from trainstack.cluster.client import Ref
from trainstack.local import karpenter
from trainstack.plan.stack import plan_stack
from trainstack.spec.load import load_stack

NODE_POOLS, NODE_CLAIMS = (Ref(karpenter.API_VERSION, kind) for kind in ("NodePool", "NodeClaim"))

# Lets the stack's EC2NodeClasses be stored. No controller reads them.
NODE_CLASS_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "ec2nodeclasses.karpenter.k8s.aws"},
    "spec": {
        "group": "karpenter.k8s.aws",
        "scope": "Cluster",
        "names": {"kind": "EC2NodeClass", "plural": "ec2nodeclasses"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}

_SWAP = """
import pulumi

def swap(args):
    if args.type_ == "kubernetes:karpenter.sh/v1:NodePool":
        args.props["spec"]["template"]["spec"]["nodeClassRef"].update(group="karpenter.kwok.sh", kind="KWOKNodeClass")
        return pulumi.ResourceTransformationResult(args.props, args.opts)

pulumi.runtime.register_stack_transformation(swap)
"""


def pool(machine, nodes, **keys):
    return {"machine": machine, "nodes": nodes, "zone": "us-east-1a", "provisioner": KARPENTER} | keys


def holds(obj, condition):
    conditions = obj.get("status", {}).get("conditions", ())
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


class Eks(Project):
    def __init__(self, scratch, cluster):
        super().__init__(scratch, cluster)
        self.env |= SAVE_ONCE
        self.prepend(_SWAP)

    def prepend(self, code):
        program = self.directory / "__main__.py"
        program.write_text(code + program.read_text())

    def write_pools(self, pools, **sections):
        cluster = {"platform": "eks", "context": names.LOCAL_CONTEXT, "region": "us-east-1"}
        self.write_stack({"cluster": cluster, "pools": pools, **sections})

    def plan(self):
        return plan_stack(load_stack(self.directory, self.stack))

    def up(self, *arguments, check=True):
        for each in self.plan().site.pools.values():
            # The plugins' DaemonSets are deployed here, and take their own share.
            self.kube.apply(karpenter.node_class(replace(each, room=each.allocatable)))
        return super().up(*arguments, check=check)

    def claims(self, pool):
        return self.kube.items(NODE_CLAIMS, labelSelector=f"{names.POOL}={self.label}-{pool}")

    def nodes(self, pool):
        found = self.kube.items(Ref("v1", "Node"), labelSelector=f"{names.POOL}={self.label}-{pool}")
        return {node["metadata"]["name"] for node in found}

    def nodes_of(self, job, count=1):
        """Once that many of its pods run."""
        return {pod["spec"]["nodeName"] for pod in self.running(job, count)}

    def refusals(self):
        return list(karpenter.Launches.of(self.kube, self.namespace).warnings.values())

    def idle(self, pool, minutes):
        """Dates back the last coming or going of a pod on each of its nodes, from which Karpenter counts."""
        then = (datetime.now(UTC) - timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")
        for claim in self.claims(pool):
            status = NODE_CLAIMS.named(claim["metadata"]["name"], "status")
            if "deletionTimestamp" not in claim["metadata"] and claim["status"].get("lastPodEventTime", "z") > then:
                self.kube.patch(status, {"status": {"lastPodEventTime": then}})

    def clean_up(self):
        super().clean_up()
        for each in self.kube.items(NODE_POOLS, metadata_only=True):
            if (name := each["metadata"]["name"]).startswith(self.name):
                self.kube.delete(NODE_POOLS.named(name))
