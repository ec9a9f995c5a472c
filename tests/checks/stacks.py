"""A case of preflight: what differs from a valid stack. It can apply the fixes that preflight proposes."""

import copy
import re

import yaml

from tests.builders import ENVIRONMENT, KARPENTER, job

ZONE, HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
EXISTING = {"kind": "existing", "selector": {"pool": "a"}}
GKE = {
    "cluster": {"platform": "gke", "context": "demo", "region": "us-central1"},
    "pools": {"gpu": {"machine": "a2-highgpu-2g", "nodes": 4, "provisioner": {"kind": "compute-class"}}},
    "volumes": {"bucket": {"kind": "gcsfuse", "bucket": "data"}},
}
MPI = {"kind": "mpi", "nodes": 2}
TORCH = {"kind": "pytorch", "nodes": 2, "command": ["torchrun", "train.py"]}
OUTPUT = {"mounts": {"/out": "shared"}, "output": "/out"}
TWO_MOUNTS = {"mounts": {"/a": "a", "/b": "b"}}
AXOLOTL = {"kind": "axolotl", "command": None, **OUTPUT}
MEETING = "--machine_rank=$(TRAINSTACK_INDEX) --main_process_ip=$(TRAINSTACK_LEAD)"

_SET = re.compile(r"(?:set|with|given|^) ?((?:trainstack:)?[\w./\[\]-]+): (\{.*?\}|\[.*?\]|[^\s,]+)")
_REMOVE = re.compile(r"remove ((?:trainstack:)?[\w./\[\]-]+)")


def pool(**keys):
    """The stack's pool with `keys` changed. None removes a key."""
    changed = ENVIRONMENT["pools"]["gpu"] | keys
    return {"pools": {"gpu": {key: value for key, value in changed.items() if value is not None}}}


V100 = pool(machine="p3dn.24xlarge")


def karpenter(**keys):
    return KARPENTER | keys


def box(nodes=1, pool_keys=None, **keys):
    """A pool of a machine of one's own, whose numbers are just what pods can have."""
    machine = {"cpu": 8, "memory": "32Gi", "accelerators": 2} | keys
    return {
        "cluster": {"platform": "generic", "context": "demo"},
        "machines": {"box": machine},
        "pools": {"gpu": {"machine": "box", "nodes": nodes, "provisioner": EXISTING, **(pool_keys or {})}},
    }


def volume(**keys):
    return {"volumes": {"shared": keys}}


def one_file_system(**keys):
    """Volumes a and b, of which b has `keys` too."""
    lustre = {"kind": "fsx", "fileSystem": "fs-01234567", "mountName": "abc"}
    return {"volumes": {"a": lustre, "b": lustre | keys}}


def pod(kind="batch", **fields):
    """Job keys that patch the workers' pod."""
    template = {"template": {"spec": fields}}
    return {"patch": {"spec": template if kind == "batch" else {f"{kind}ReplicaSpecs": {"Worker": template}}}}


def rdma(**keys):
    """A job across two nodes that have InfiniBand."""
    return Case(TORCH | {"devices": {"rdma/ib": 1}} | keys, box(2, {"devices": {"rdma/ib": 1}}))


def worker_context(**context):
    """Job keys of an MPI job whose workers' container has this securityContext."""
    return MPI | pod("mpi", containers=[{"name": "worker", "securityContext": context}])


def launcher_shell(script, **keys):
    return MPI | {"launcher": {"command": ["bash", "-c", script]}} | keys


class Case:
    def __init__(self, keys=None, stack=None, folder=None, name="train", others=None):
        self.job, self.stack = copy.deepcopy((job(**keys or {}), ENVIRONMENT | (stack or {})))
        self.folder, self.name, self.others = folder or {}, name, others or {}

    def write(self, files):
        files.write_stack(**self.stack)
        for name, keys in self.others.items():
            files.write_job(name, **keys)
        for path, content in self.folder.items():
            files.write(f"jobs/dev/{self.name}/{path}", content)
        return files.write(f"jobs/dev/{self.name}/job.yaml", yaml.safe_dump(self.job, sort_keys=False))

    def fixed(self, fix):
        """For each way out that `fix` spells as keys to set or remove: the changed case, and that part of the text."""
        for way in fix.split("; or "):
            text, changed = way.strip(), copy.deepcopy(self)
            edits = [(path, yaml.safe_load(value)) for path, value in _SET.findall(text)]
            edits = [(path, None) for path in _REMOVE.findall(text)[:1] if path != "it"] or edits
            for path, value in edits:
                holder = changed.stack if path.startswith("trainstack:") else changed.job
                _edit(holder, path.removeprefix("trainstack:"), value)
            if edits:
                yield changed, way


def _edit(holder, path, value):
    path = re.sub(r"\[([0-9]+)\]", r".\1", path)
    head, _, rest = path.partition(".")
    if isinstance(holder, list):
        head = int(head)
    elif path in holder:  # a label, which has dots of its own
        head, rest = path, ""
    if rest:
        _edit(holder[head] if isinstance(holder, list) else holder.setdefault(head, {}), rest, value)
    elif value is None:
        del holder[head]
    else:
        holder[head] = value
    if rest and value is None and holder[head] in ({}, []):
        del holder[head]
