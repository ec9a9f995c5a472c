"""The example of docs/sharing.md, in which each team has a credential with only the Role that the platform made."""

import copy
import json
from functools import partial

import pytest

from tests.cluster.harness import ROOT
from tests.cluster.six import said
from tests.sharing import edit, write_example
from trainstack.cluster import names
from trainstack.cluster.client import Kube, Ref, Rejected

KUEUE = "kueue.x-k8s.io/v1beta2"
SALT = (ROOT / "Pulumi.dev.yaml").read_text().splitlines()[-1]


def _on_its_stack(method, stack, *arguments, **keywords):
    return method(*arguments, "--stack", stack, **keywords)


def as_stack(project, stack):
    own = copy.copy(project)
    own.stack, own.namespace, own.env = stack, f"{project.name}-{stack}", dict(project.env)
    own.env["PULUMI_STACK"] = stack
    # They share a folder, in which Pulumi has one stack selected at a time.
    own.up, own.pulumi = (partial(_on_its_stack, method, stack) for method in (own.up, own.pulumi))
    return own


def as_team(project, stack):
    team = as_stack(project, stack)
    kubectl = ("kubectl", "--namespace", team.namespace)
    team.run(*kubectl, "create", "serviceaccount", "ci")
    binding = f"--role={project.name}-platform-team", f"--serviceaccount={team.namespace}:ci"
    team.run(*kubectl, "create", "rolebinding", "ci", *binding)
    config = json.loads(team.cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": team.run(*kubectl, "create", "token", "ci").stdout.strip()}
    path = team.directory.parent / f"kubeconfig-{stack}"
    path.write_text(json.dumps(config))
    team.env["KUBECONFIG"] = str(path)
    team.limited = Kube(names.LOCAL_CONTEXT, path)
    return team


@pytest.fixture
def estate(project):
    """The platform is on a base, from which it removes a pool and a whole section."""
    write_example(project.directory, f"{project.name}-")
    base = "{trainstack:pools: {old: {machine: g5.xlarge, nodes: 1}}, trainstack:serviceAccounts: {old: {}}}"
    (project.directory / "base.yaml").write_text(f"config: {base}\n")
    keys = "  trainstack:base: base.yaml\n  trainstack:serviceAccounts: null\n  trainstack:pools:\n    old: null\n"
    edit(project.directory, "platform", "  trainstack:pools:\n", keys)
    for stack in ("platform", "nlp", "vision"):
        edit(project.directory, stack, "config:", f"{SALT}\nconfig:")
    platform = as_stack(project, "platform")
    assert "old" not in said(platform.up()).replace("hold", "")
    return platform, as_team(project, "nlp"), as_team(project, "vision")


def states(team):
    return {each["job"]: each for each in json.loads(team.trainstack("status", "--json").stdout)["runs"]}


def test_a_team_borrows_is_preempted_and_cannot_touch_the_other(estate):
    platform, nlp, vision = estate
    nlp.up()
    pods = nlp.running("llama", 4)
    assert {pod["spec"]["priorityClassName"] for pod in pods} == {f"{platform.label}-deadline"}
    assert len({pod["spec"]["nodeName"] for pod in pods}) == 4

    # Its workers take the whole share, so the launcher runs on what the platform adds for launchers.
    vision.up()
    vision.running("detect", 3)
    nlp.wait_for(lambda: not nlp.pods(), "the borrower's pods to go")
    llama = states(nlp)["llama"]
    assert llama["state"] == "queued" and "another queue needed the quota" in llama["reason"]["message"]
    shown = json.loads(platform.trainstack("status", "--teams", "--json").stdout)["teams"]
    assert {team["namespace"]: [run["state"] for run in team["runs"]] for team in shown} == {
        nlp.namespace: ["queued"],
        vision.namespace: ["running"],
    }

    (theirs,), (pod, *_) = vision.jobs(), vision.pods()
    for request in (
        lambda: nlp.limited.delete(Ref.of(theirs)),
        lambda: nlp.limited.get(Ref("v1", "Pod", vision.namespace, pod["metadata"]["name"], "log")),
        lambda: nlp.limited.items(Ref("v1", "Secret", vision.namespace)),
        lambda: nlp.limited.patch(Ref(KUEUE, "ClusterQueue", name=f"{platform.label}-nlp"), {}),
        lambda: nlp.limited.patch(Ref("v1", "Namespace", name=nlp.namespace), {}),
    ):
        with pytest.raises(Rejected, match="forbidden"):
            request()

    edit(platform.directory, "platform", f", namespaces: [{vision.namespace}]", "")
    refusal = (
        f"no longer available to namespace {vision.namespace}, but the active run {theirs['metadata']['name']} of team"
    )
    assert refusal in said(platform.up(check=False))
    vision.finish("detect")
    nlp.running("llama", 4)


@pytest.mark.long
def test_a_teams_whole_life_under_its_role(estate):
    platform, nlp, vision = estate
    directory = platform.directory
    member = ("kubectl", "auth", "can-i", "create", "jobs", "--as=member", f"--as-group=trainstack:{nlp.namespace}")
    answers = [platform.run(*member, "-n", team.namespace, check=False).stdout.strip() for team in (nlp, vision)]
    assert answers == ["yes", "no"]

    # Ahead of the platform.
    edit(directory, "platform", "value: 1000", "value: 2000")
    for done in (nlp.up(check=False), nlp.trainstack("check", "--live", check=False)):
        assert done.returncode and "stack platform has deployed it with different settings" in said(done)
    assert not nlp.items("v1", "PersistentVolumeClaim") and not nlp.jobs()
    edit(directory, "platform", "value: 2000", "value: 1000")

    edit(directory, "nlp", "  trainstack:volumes:", "  trainstack:keeper: true\n  trainstack:volumes:")
    later = {"kind": "batch", "pool": "a100", "image": "registry.example.com/a:1", "command": ["true"]}
    nlp.write_job("later", later | {"after": "llama"})
    nlp.up()
    nlp.running("llama", 4)
    assert nlp.items("apps/v1", "Deployment")
    assert json.loads(nlp.trainstack("check", "--live", "--json").stdout)["problems"] == []
    assert {name: run["state"] for name, run in states(nlp).items()} == {"llama": "running", "later": "held"}
    # A simulated pod has no log, so this shows only that the request is allowed.
    logs = said(nlp.trainstack("logs", "llama", check=False))
    assert "forbidden" not in logs and "executes no containers" in logs
    nlp.pulumi("preview", "--refresh", "--expect-no-changes")

    for right in (("create", "pods", "--subresource=exec"), ("create", "pods", "--subresource=portforward")):
        assert nlp.run("kubectl", "auth", "can-i", *right, "-n", nlp.namespace).stdout.strip() == "yes"

    # A LocalQueue of its own making leads to no other team's quota.
    metadata = {"name": "theirs", "namespace": vision.namespace}
    spec = {"clusterQueue": f"{platform.label}-nlp"}
    vision.limited.create({"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": metadata, "spec": spec})
    outsider = as_stack(platform, "outsider")
    outsider.namespace = vision.namespace
    pools = {"any": {"machine": "m6i.xlarge", "nodes": 1}}
    outsider.write_stack({"pools": pools, "queues": {"theirs": {"existing": True}}})
    assert f"does not admit namespace {vision.namespace}" in said(outsider.trainstack("check", "--live", check=False))
    (job,) = (obj for obj in json.loads(vision.trainstack("render", "--json").stdout) if obj["kind"] == "MPIJob")
    job["metadata"]["labels"][names.QUEUE] = "theirs"
    vision.limited.create(job)
    vision.wait_for(lambda: "doesn't match ClusterQueue selector" in str(vision.items(KUEUE, "Workload")), "a refusal")
    vision.limited.delete(Ref.of(job))

    # The keeper, with the rights that the team gave it, releases the held run.
    nlp.finish("llama")
    nlp.running("later")
    nlp.trainstack("stop", "later", "--yes")
    nlp.trainstack("retry", "later")
    nlp.running("later")
    nlp.finish("later")
    submitted = nlp.trainstack("run", "later", "--detach")
    assert "warning" not in submitted.stderr
    nlp.running("later")
    nlp.finish(submitted.stdout.strip())
    history = json.loads(nlp.trainstack("history", "--json").stdout)["runs"]
    assert sorted(each["job"] for each in history) == ["later", "later", "llama"]
    assert "later" in nlp.trainstack("cost").stdout
    assert f"{nlp.label}/llama" in platform.trainstack("cost").stdout

    nlp.destroy()
    nlp.wait_for(lambda: not nlp.jobs(), "the one-off to go with its stack")
    edit(directory, "platform", f", namespaces: [{nlp.namespace}]", "")
    platform.up()
    assert not nlp.items(KUEUE, "LocalQueue") and not nlp.items("rbac.authorization.k8s.io/v1", "Role")
    assert [claim["metadata"]["name"] for claim in nlp.items("v1", "PersistentVolumeClaim")] == ["runs"]

    # It comes back to its namespace, once a queue that someone has made there meanwhile is out of the way.
    queue = {"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": {"name": "nlp", "namespace": nlp.namespace}}
    nlp.kube.create(queue | {"spec": {"clusterQueue": "other"}})
    edit(directory, "platform", "borrow: true", f"borrow: true, namespaces: [{nlp.namespace}]")
    assert f"namespace {nlp.namespace} already has a LocalQueue nlp" in said(platform.up(check=False))
    nlp.kube.delete(Ref.of(queue))
    platform.up()
    nlp.up()
    nlp.running("llama", 4)
