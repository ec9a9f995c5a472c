"""What a platform and its teams refuse for each other's sake, on the example of docs/sharing.md."""

import pytest

from tests.memory_cluster import MemoryCluster
from tests.sharing import edit, write_example
from trainstack.cluster import names
from trainstack.cluster.live.queues import selects
from trainstack.messages.problems import Refused
from trainstack.objects.queues import team_queue_manifest
from trainstack.objects.teams import offer_manifest
from trainstack.runs.decide import decide
from trainstack.runs.deployed import Deployed
from trainstack.runs.foreign import foreign_objects
from trainstack.runs.guards import overdrawn
from trainstack.runs.observed import Observed, ObservedRun
from trainstack.runs.record import record_of
from trainstack.runs.teams import require_platform
from trainstack.runs.update import Update

NLP_QUEUE = "    nlp: {quota: {a100: {nodes: 2}}, borrow: true, namespaces: [nlp]}\n"


class Shared(MemoryCluster):
    def items(self, ref, **query):
        """Without a namespace, those of all."""
        namespaces = {at.namespace for at in self.objects} if ref.namespace is None else [ref.namespace]
        return [obj for each in namespaces for obj in MemoryCluster.items(self, ref._replace(namespace=each), **query)]


@pytest.fixture
def cluster(files):
    """With the platform deployed, and a first, empty update of team nlp."""
    write_example(files.directory)
    edit(files.directory, "platform", "    a100: {m", "    cpu: {machine: m6i.xlarge, nodes: 1}\n    a100: {m")
    cluster = Shared(files.plan("nlp").site)
    for namespace in ("nlp", "vision"):
        cluster.put(offer_manifest(files.plan("platform").site, namespace))
    return cluster


def errors(files, cluster, stack):
    deployed = Deployed(objects=frozenset([("ConfigMap", "demo-platform-offer")] if stack == "platform" else ()))
    problems = Update.look(cluster, files.plan(stack), deployed).review.problems
    return [each for each in problems if each.severity == "error"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("p4de.24xlarge", "p4d.24xlarge", "a100 changes in a way"),
        ("deadline:", "urgent:", "deadline is removed"),
        ("{value: 1000}", "{existing: true}", "deadline changes in a way"),
        (NLP_QUEUE, "", "nlp is removed"),
        ("[nlp]", "[speech]", "nlp is no longer available to namespace nlp"),
        ("nlp: {quota: {a100:", "nlp: {quota: {cpu:", "nlp loses its quota in pool a100"),
        ("borrow: true", "borrow: false", "nlp is cut to 16 accelerators"),
        ("nodes: 4", "nodes: 3", "a100 loses its node"),
        ("nodes: 4", "nodes: 8", None),
        ("[vision]", "[speech]", None),
        ("{value: 1000}", "{value: 5}", None),
    ],
)
def test_the_platform_takes_nothing_from_under_a_teams_run(files, cluster, old, new, words):
    job = cluster.submit(files.run("nlp"))
    cluster.pod(job)["spec"]["nodeName"] = "demo-platform-a100-node-3"
    edit(files.directory, "platform", old, new)
    found = errors(files, cluster, "platform")
    assert [(each.code, words in each.message and "of team nlp" in each.message) for each in found] == [
        ("in-use", True)
    ] * bool(words)
    cluster.end(job)
    cluster.forget("Pod")
    assert not errors(files, cluster, "platform")


@pytest.mark.parametrize("stack", ["platform", "nlp"])
def test_an_exclusion_that_leaves_a_run_too_few_nodes_is_a_warning(files, cluster, stack):
    def found():
        deployed = Deployed(objects=frozenset([("ConfigMap", "demo-platform-offer")] if stack == "platform" else ()))
        problems = Update.look(cluster, files.plan(stack), deployed).review.problems
        return [each for each in problems if each.code == "pool-shrunk"]

    cluster.submit(run := files.run("nlp"))
    assert not found()
    edit(files.directory, "platform", "nodes: 4", "nodes: 4, exclude: [demo-platform-a100-node-3]")
    (problem,) = found()
    assert (problem.severity, problem.file) == ("warning", "Pulumi.platform.yaml")
    assert run.name in problem.message and "needs 32 accelerators, and pool a100 now has 24 outside" in problem.message


def test_a_platform_that_has_no_teams_left_in_its_files_still_sees_them(files, cluster):
    cluster.pod(cluster.submit(files.run("nlp")))
    for namespace in ("nlp", "vision"):
        edit(files.directory, "platform", f", namespaces: [{namespace}]", "")
    assert [each.code for each in errors(files, cluster, "platform")] == ["in-use"]


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        ("nodes: 4", "nodes: 8", "pools.a100"),
        ("{value: 1000}", "{value: 5}", "priorities.deadline"),
        ("vision: {quota: {a100: {nodes: 2}", "vision: {quota: {a100: {nodes: 3}", "queues.nlp"),
        ("{registries", "{allowHostPath: false, registries", "policy"),
        ("platform: local", "platform: local, id: other", "cluster"),
        ("m6i.xlarge", "m6i.2xlarge", None),
        ("zone:", "price: 3, zone:", None),
    ],
)
def test_a_new_run_must_find_the_platform_as_its_files_have_it(files, cluster, old, new, path):
    assert not errors(files, cluster, "nlp")
    run = files.run("nlp")
    edit(files.directory, "platform", old, new)
    found = [(each.code, each.path) for each in errors(files, cluster, "nlp")]
    assert found == [("platform-differs", f"trainstack:{path}")] * bool(path)
    # A run that exists does not keep the team from updating.
    cluster.pod(cluster.submit(run))
    assert not errors(files, cluster, "nlp")


@pytest.mark.parametrize("owner", ["demo-platform", "demo-other", None])
def test_the_platform_takes_over_no_queue_in_a_teams_namespace(files, cluster, owner):
    plan = files.plan("platform")
    queue = team_queue_manifest("nlp", plan.site, "nlp")
    queue["metadata"]["annotations"] = names.FIELD_MANAGER | ({names.OWNER: owner} if owner else {})
    cluster.put(queue)
    in_state = [("LocalQueue", "nlp"), ("ConfigMap", "demo-platform-offer")]
    problems = foreign_objects(cluster, plan, Observed(), decide(plan, Observed()), in_state).problems
    refused = ["namespace nlp already has a LocalQueue nlp"] * (owner != "demo-platform")
    assert [each.message.partition(",")[0] for each in problems] == refused


def test_a_team_needs_its_platform_and_its_operator_deployed(files, cluster):
    (problem,) = errors(files, Shared(cluster.site), "nlp")
    assert (problem.file, problem.message) == (
        "Pulumi.nlp.yaml",
        "stack platform has not deployed a queue for namespace nlp in this cluster",
    )
    edit(files.directory, "platform", "pytorch: {}, ", "")
    cluster.put(offer_manifest(files.plan("platform").site, "nlp"))
    edit(files.directory, "platform", "mpi: {}", "mpi: {}, pytorch: {}")
    assert [each.path for each in errors(files, cluster, "nlp")] == ["trainstack:operators.pytorch"]


@pytest.mark.parametrize(
    ("operator", "values", "admitted"),
    [
        ("In", ["a"], True),
        ("In", ["b"], False),
        ("NotIn", ["a"], False),
        ("Exists", None, True),
        ("DoesNotExist", None, False),
    ],
)
def test_a_namespace_selector(operator, values, admitted):
    selector = {"matchExpressions": [{"key": "team", "operator": operator, "values": values}]}
    assert selects(selector, {"team": "a"}) == admitted
    assert selects(selector, {}) == (operator in ("NotIn", "DoesNotExist"))
    assert selects({}, {}) and not selects(None, {}) and not selects({"matchLabels": {"team": "a"}}, {})


def test_a_command_submits_no_run_that_is_ahead_of_the_platform(files, cluster):
    plan = files.plan("nlp")
    records = [record_of(run, plan.site) for run in plan.runs]
    require_platform(cluster, plan, records)
    edit(files.directory, "platform", "{value: 1000}", "{value: 5}")
    with pytest.raises(Refused, match="job llama relies on this"):
        require_platform(cluster, files.plan("nlp"), records)


@pytest.mark.parametrize("phase", ["held", "queued", "running"])
def test_only_admitted_runs_hold_quota(files, cluster, phase):
    edit(files.directory, "platform", "borrow: true", "borrow: false")
    run = ObservedRun(record_of(files.run("nlp"), cluster.site), phase=phase)
    assert len(list(overdrawn([(run, "nlp")], files.plan("platform")))) == (phase == "running")
