"""trainstack beside its peers, as a Markdown table: `make benchmark`, or with `offline` only what needs no cluster."""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from tests.benchmark import stacks
from tests.cluster.harness import ROOT, SAVE_ONCE, TRAINSTACK, Project
from trainstack.cluster.client import Kube
from trainstack.local.cluster import throwaway
from trainstack.plan.stack import plan_stack
from trainstack.runs.observe import observe
from trainstack.spec.load import load_stack

SIZES = (10, 100, 1000)
UP = ("up", "--yes", "--skip-preview")

# In a small process of its own, since a child's peak memory begins at its parent's.
TIMER = """\
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measure(rounds, *rivals):
    """For each (project, command): its median wall time in seconds, and its largest process's peak memory in MB.

    They take turns, since a machine's speed drifts by more than they differ.
    """
    runs = [[] for _ in rivals]
    for _ in range(rounds):
        for own, (project, command) in zip(runs, rivals, strict=True):
            own.append([*map(float, project.run(sys.executable, "-S", "-c", TIMER, *command).stdout.split())])
    return [(statistics.median(seconds for seconds, _ in own), max(peak for _, peak in own)) for own in runs]


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def shown(result):
    return f"{result[0]:.2f} s, {result[1]:.0f} MB"


def offline(new_project, helm):
    print("| Jobs | `check` | `render` | `helm template` | `check` / Helm |\n|---|---|---|---|---|")
    for size in SIZES:
        project = new_project(size)
        (render,) = measure(3, (project, [TRAINSTACK, "render"]))
        stacks.write_chart(project.directory / "chart", json.loads(project.trainstack("render", "--json").stdout))
        check, chart = measure(7, (project, [TRAINSTACK, "check"]), (project, [helm, "template", "chart"]))
        row(size, shown(check), shown(render), shown(chart), f"{check[0] / chart[0]:.2f}")
    print("\n| Start-up | Time |\n|---|---|")
    commands = {
        "`trainstack --help`": [TRAINSTACK, "--help"],
        "`trainstack check` on dev": [TRAINSTACK, "check", "-C", ROOT],
        "Importing `pulumi_kubernetes.core.v1`": [sys.executable, "-c", "import pulumi_kubernetes.core.v1 as m; m.Pod"],
    }
    for name, (seconds, _) in zip(commands, measure(7, *((project, each) for each in commands.values())), strict=True):
        row(name, f"{seconds:.2f} s")


def programs(new_project, size):
    """trainstack, a bare program and a ConfigGroup, each in a new project and all making the same objects."""
    ours, bare, group = new_project(size), new_project(0), new_project(0)
    stacks.write_bare_program(bare, ours.pulumi("preview", "--json").stdout, ours)
    stacks.write_group_program(group, ours.trainstack("render").stdout, ours)
    return ours, bare, group


def pulumi(projects, *arguments, rounds=1):
    for project in projects:
        project.select()
    command = ["pulumi", "--non-interactive", *arguments]
    return [seconds for seconds, _ in measure(rounds, *((project, command) for project in projects))]


def compare(name, size, ours, bare, group):
    row(name, size, f"{ours:.1f} s", f"{bare:.1f} s", f"{ours / bare:.2f}", f"{group:.1f} s")


def with_pulumi(new_project):
    print("\n| Command | Jobs | trainstack | Bare program | Ratio | `ConfigGroup` |\n|---|---|---|---|---|---|")
    for size in SIZES:
        compare("`preview`", size, *pulumi(programs(new_project, size), "preview", rounds=7 if size < 1000 else 1))
    requests = {}
    for size, name, settings in ((10, "`up`", {}), (100, "`up`", {}), (100, "`up`, saving once", SAVE_ONCE)):
        first, again = [], []
        for project in (trio := programs(new_project, size)):
            project.env |= settings
            first += pulumi([project], *UP)
            again += pulumi([project], *UP)
            if project is trio[0]:
                requests[size] = count_requests(project)
            settle(project)
        compare(name, size, *first)
        compare(f"{name}, with nothing to do", size, *again)
    print(f"\nRequests to look at the runs, by the number of jobs: {requests}")


def settle(project):
    """So that one program's jobs do not keep the cluster busy during the next one's turn."""
    project.clean_up()
    project.wait_for(lambda: not project.kube.get(f"/api/v1/namespaces/{project.namespace}"), seconds=600)


def count_requests(project):
    site = plan_stack(load_stack(project.directory, project.stack)).site
    with patch.object(Kube, "_send", autospec=True, side_effect=Kube._send) as send:
        assert observe(project.kube, site).runs
    return send.call_count


def main():
    with throwaway() as cluster, tempfile.TemporaryDirectory() as scratch:

        def new_project(size):
            project = Project(Path(tempfile.mkdtemp(dir=scratch)), cluster)
            # As a user has it, without the tests' shortcut.
            project.env["PULUMI_PYTHON_CMD"] = sys.executable
            if size:
                stacks.write_jobs(project, size)
            return project

        offline(new_project, cluster.toolchain.path("helm"))
        if sys.argv[1:] != ["offline"]:
            cluster.up(["pytorch", "mpi"])
            with_pulumi(new_project)


main()
