"""Puts each case before preflight and before the real scheduler."""

from dataclasses import dataclass

from tests.proof.cases import Case, generate
from trainstack.checks.codes import GROUPS
from trainstack.checks.preflight import preflight
from trainstack.cluster.client import Ref
from trainstack.engine.render import render
from trainstack.local import rehearsal
from trainstack.plan.stack import plan_stack
from trainstack.spec.load import load_stack

REFUSALS = ("node-fit", "pool-size", "launcher-fit", "quota", "no-such-node")
assert set(REFUSALS) <= {*GROUPS["Fit"], *GROUPS["Placement"]}
# The project's own program, but it also renders the jobs that preflight refuses.
UNCHECKED = "import trainstack.runs.review\ntrainstack.runs.review.preflight = lambda *_: []\n"


@dataclass
class Result:
    case: Case
    refusals: list
    verdict: rehearsal.Verdict

    @property
    def outcome(self):
        if self.verdict.scheduled:
            return "false refusal" if self.refusals else "accepted and bound"
        return "refused and not bound" if self.refusals else "false accept"


def try_cases(project, numbers):
    cases = [generate(number, project.name) for number in numbers]
    project.write_stack(
        {
            section: {name: entry for case in cases for name, entry in getattr(case, section).items()}
            for section in ("pools", "machines", "queues")
        }
    )
    for case in cases:
        project.write_job(case.name, case.job)
    program = project.directory / "__main__.py"
    program.write_text(UNCHECKED + program.read_text())
    plan = plan_stack(load_stack(project.directory, "dev"))
    assert not plan.problems
    problems = [problem for problem in preflight(plan) if problem.code in REFUSALS]

    kube, objects = project.kube, render(project.directory, "dev")
    objects += [_daemons(pool, project.namespace) for pool in plan.site.pools.values() if pool.spec.daemons]
    platform = [obj for obj in objects if obj["kind"] not in (*rehearsal.JOB_KINDS, "ConfigMap", "Service")]
    # Before the nodes, a DaemonSet would seem complete with no pod at all.
    sets = [obj for obj in platform if obj["kind"] == "DaemonSet"]
    rehearsal.prepare(kube, [obj for obj in platform if obj not in sets])
    expected = sum(pool.spec.nodes * (len(pool.plugins) + bool(pool.spec.daemons)) for pool in plan.site.pools.values())
    rehearsal.prepare(kube, sets)

    def daemons_bound():
        pods = kube.items(Ref("v1", "Pod"))
        return sum(pod["spec"].get("nodeName", "").startswith(project.name) for pod in pods) == expected

    try:
        rehearsal.until("the plugins to take their share", daemons_bound)
        taken, refused = rehearsal.submit(kube, [obj for obj in objects if obj["kind"] in rehearsal.JOB_KINDS])
        assert not refused
        verdicts = {verdict.job: verdict for verdict in rehearsal.settled(kube, list(taken.values()))}
    finally:
        for obj in sets:
            kube.delete(Ref.of(obj))
    return [
        Result(case, [each for each in problems if each.file == f"jobs/dev/{case.name}/job.yaml"], verdicts[case.name])
        for case in cases
    ]


def _daemons(pool, namespace):
    """The other DaemonSets that a pool declares as `daemons`."""
    requests = pool.spec.daemons.model_dump(exclude={"pods"})
    pod = {
        "containers": [{"name": "agent", "image": "example.com/agent:1", "resources": {"requests": requests}}],
        "nodeSelector": pool.selector,
        "tolerations": pool.tolerations,
    }
    labels = {"daemons": pool.name}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": pool.name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }
