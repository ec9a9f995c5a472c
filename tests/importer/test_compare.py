"""The comparison notices a translation that went wrong, whichever key it is in."""

import random
from copy import deepcopy

import pytest
import yaml

from tests.importer.helpers import MANIFESTS, dump, imported, lost
from trainstack.importer import importing
from trainstack.messages.problems import Failure

JOB, MASTER, MPI = "everything-job.yaml", "master-and-workers.yaml", "launchers.yaml"
SLIPS = [
    (JOB, "image", "example.com/other:1", "image"),
    (JOB, "args", ["true"], "command"),
    (JOB, "command", None, "entrypoint"),
    (JOB, "env", None, "env[LR]"),
    (JOB, "cpu", None, "limits[cpu]"),
    (JOB, "memory", "4Gi", "requests[memory]"),
    (JOB, "accelerators", 1, "limits[nvidia.com/gpu]"),
    (JOB, "devices", None, "limits[rdma/hca]"),
    (JOB, "nodes", 2, "parallelism"),
    (JOB, "completions", None, "completions"),
    (JOB, "mounts", {"/data": "runs"}, "mounts[/data].subPath"),
    (JOB, "files", None, "files[/scripts/train.sh]"),
    (JOB, "sharedMemory", None, "mounts[/dev/shm].sizeLimit"),
    (JOB, "init", None, "fetch image"),
    (JOB, "require", None, "nodeAffinity[nvidia.com/gpu.product In]"),
    (JOB, "tolerations", None, "tolerations[team=vision:NoExecute]"),
    (JOB, "onePerNode", True, "podAntiAffinity[kubernetes.io/hostname]"),
    (JOB, "retries", 0, "backoffLimit"),
    (JOB, "privileged", True, "securityContext.privileged"),
    (JOB, "patch", None, "hostIPC"),
    (MASTER, "nodes", 2, "Master replicas"),
    (MASTER, "command", ["echo"], "Master command"),
    (MASTER, "memory", "16Gi", "Master limits[memory]"),
    (MASTER, "restartPolicy", None, "restartPolicy"),
    (MPI, "processes", 1, "slotsPerWorker"),
    (MPI, "command", ["python"], "Launcher command"),
    (MPI, "env", None, "Launcher mpirun[-x DEBUG]"),
    (MPI, "launcher", None, "Launcher nodeSelector[role]"),
    (MPI, "launcher", None, "Launcher mpirun[np]"),
]


@pytest.mark.parametrize(("file", "key", "value", "field"), SLIPS)
def test_a_slip_is_shown_as_not_carried_over(files, monkeypatch, file, key, value, field):
    finish = importing.finish

    def slipping(draft):
        finish(draft)
        draft.keys = {name: item for name, item in (draft.keys | {key: value}).items() if item is not None}

    monkeypatch.setattr(importing, "finish", slipping)
    text = (MANIFESTS / file).read_text()
    assert field in lost(imported(files, text.split("---")[0] if file == MPI else text, write=False).jobs[0])


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from _places(item)


def mangled(objects, generator):
    objects = deepcopy(objects)
    holder, key = generator.choice([place for obj in objects for place in _places(obj)])
    odd = [None, "", "$X", "0", -1, 10**30, True, [], {}, [None], [{}], {"a": "b"}, "../..", "x" * 300, "removed"]
    holder[key] = generator.choice(odd)
    if holder[key] == "removed":
        del holder[key]
    return "---\n".join(map(dump, objects))


def test_a_mangled_manifest_is_imported_or_refused_but_never_crashes(files):
    generator, outcomes = random.Random(1), set()
    originals = [list(yaml.safe_load_all(path.read_text())) for path in sorted(MANIFESTS.iterdir())]
    for _ in range(25):
        try:
            outcomes.add(bool(imported(files, mangled(generator.choice(originals), generator), write=False)))
        except Failure:
            outcomes.add(False)
    assert outcomes == {True, False}
