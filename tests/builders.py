"""Valid projects for tests that need no cluster, so that a test shows only what it changes."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from trainstack.checks.preflight import preflight
from trainstack.engine import render
from trainstack.messages.problems import Refused
from trainstack.plan.stack import plan_stack
from trainstack.spec.load import load_stack

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"

KARPENTER = {
    "kind": "karpenter",
    "clusterName": "demo",
    "role": "nodes",
    "subnets": ["subnet-0a", "subnet-0b"],
    "securityGroups": ["sg-0123abcd"],
}
ENVIRONMENT = {
    "cluster": {"platform": "eks", "context": "demo", "region": "us-east-1"},
    "pools": {"gpu": {"machine": "p4de.24xlarge", "nodes": 4, "zone": "us-east-1a", "provisioner": KARPENTER}},
    "volumes": {"shared": {"kind": "claim", "size": "100Gi", "access": "ReadWriteMany"}},
}
JOB = {"kind": "batch", "pool": "gpu", "image": "example.com/train:1", "command": ["python", "train.py"]}


def job(**keys):
    """A valid job with `keys` changed. None removes a key."""
    return {key: value for key, value in (JOB | keys).items() if value is not None}


class Files:
    """A project named demo in `directory`, with a dev stack of ENVIRONMENT and no job."""

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        self.write("Pulumi.yaml", "name: demo\nruntime: python\n")
        self.write(
            "__main__.py", (ROOT / "__main__.py").read_text().replace("from components", "from trainstack.components")
        )
        self.write_stack()

    def write(self, path, content):
        target = self.directory / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def write_stack(self, stack="dev", **sections):
        """Each of `sections` replaces that of ENVIRONMENT."""
        config = {f"trainstack:{key}": value for key, value in (ENVIRONMENT | sections).items()}
        return self.write(f"Pulumi.{stack}.yaml", yaml.safe_dump({"config": json.loads(json.dumps(config))}))

    def write_job(self, name="train", stack="dev", files=None, **keys):
        for path, content in (files or {}).items():
            self.write(f"jobs/{stack}/{name}/{path}", content)
        return self.write(f"jobs/{stack}/{name}/job.yaml", yaml.safe_dump(job(**keys), sort_keys=False))

    def plan(self, stack="dev"):
        return plan_stack(load_stack(self.directory, stack))

    def run(self, stack="dev"):
        """The stack's only run."""
        plan = self.plan(stack)
        assert not plan.problems
        (run,) = plan.runs
        return run

    def problems(self, stack="dev"):
        try:
            return preflight(self.plan(stack))
        except Refused as refusal:
            return refusal.problems

    def render(self, stack="dev"):
        """Takes a second or two, since it runs the program."""
        return render.render(self.directory, stack)

    def trainstack(self, *arguments, stdin=""):
        command = [Path(sys.executable).with_name("trainstack"), *arguments]
        return subprocess.run(command, cwd=self.directory, input=stdin, capture_output=True, text=True)
