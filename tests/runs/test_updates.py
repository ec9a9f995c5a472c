"""What an update refuses and warns of, given the runs that are in the cluster."""

import shutil

import pytest

from tests.memory_cluster import MemoryCluster
from trainstack.cluster.client import Ref, Rejected
from trainstack.messages.problems import Failure
from trainstack.plan.quota import queue_quota
from trainstack.runs.review import review
from trainstack.runs.store import Store


def training(plan):
    """A cluster in which all the plan's runs have started, and their jobs by the job's name."""
    cluster = MemoryCluster(plan.site)
    jobs = {run.job.name: cluster.submit(run) for run in plan.runs}
    for job in jobs.values():
        cluster.pod(job)
    return cluster, jobs


def problems(files, cluster):
    plan = files.plan()
    return review(plan, cluster.look(plan)).problems


def queues(nodes):
    return {"team": {"quota": {"gpu": {"nodes": nodes}}, "default": True}, "other": {"quota": {"gpu": {"nodes": 1}}}}


@pytest.mark.parametrize(
    ("completions", "succeeded", "refused"),
    [(2, 0, True), (2, 1, False), (6, 4, True), (6, 5, False)],
)
def test_pods_that_have_succeeded_hold_no_quota(files, completions, succeeded, refused):
    """Kueue admits another run on their share, so a queue of two nodes can have active runs of three."""
    files.write_stack(queues=queues(3)).write_job("wide", nodes=2, completions=completions).write_job("next")
    cluster, jobs = training(files.plan())
    jobs["wide"]["spec"]["completions"], jobs["wide"]["status"]["succeeded"] = completions, succeeded
    assert [each.code for each in problems(files.write_stack(queues=queues(2)), cluster)] == ["in-use"] * refused


def test_a_held_run_that_could_not_be_submitted_is_told_before_anyone_stops_a_run_for_it(files):
    cluster, _ = training(files.write_job().plan())
    assert [each.code for each in problems(files.write_job(run=2), cluster)] == ["held"]
    found = problems(files.write_job(accelerators=16), cluster)
    assert [(each.severity, each.path) for each in found] == [("warning", "accelerators"), ("warning", "")]
    assert found[0].message.endswith("(an error once the run is no longer held)")


@pytest.mark.parametrize("kind", ["batch", "pytorch", "mpi"])
@pytest.mark.parametrize("status", [403, 404])
def test_a_job_that_a_list_does_not_show_is_found_by_name(files, kind, status):
    cluster, _ = training(plan := files.write_job(kind=kind).plan())

    def before(verb, ref):
        if verb == "list" and ref.kind.endswith("Job"):
            raise Rejected(status, "no")

    cluster.before = before
    assert [run.phase for run in cluster.look(plan).runs.values()] == ["running"]


@pytest.mark.parametrize("kind", ["ConfigMap", "Pod", "Event", "PyTorchJob"])
def test_a_404_that_proves_nothing_refuses_the_update(files, kind):
    cluster, _ = training(plan := files.write_job(kind="pytorch").plan())

    def before(verb, ref):
        if ref.kind in (kind, "CustomResourceDefinition"):
            raise Rejected(404, "404 page not found")

    cluster.before = before
    with pytest.raises(Failure, match="cannot see the stack's runs"):
        cluster.look(plan)


def test_a_kind_whose_crd_is_deleted_has_no_jobs(files):
    cluster, _ = training(plan := files.write_job(kind="pytorch").plan())

    def before(verb, ref):
        if ref.kind == "PyTorchJob":
            raise Rejected(404, "404 page not found")

    cluster.before = before
    assert [run.gone for run in cluster.look(plan).runs.values()] == [True]


def test_a_held_mpi_run_keeps_its_launchers_quota(files):
    files.write_stack(queues=queues(2)).write_job(kind="mpi")
    cluster, _ = training(plan := files.plan())
    shutil.rmtree(files.directory / "jobs")
    pods = review(files.plan(), cluster.look(files.plan())).decision.deferred_pods
    with_files, held, without = (
        queue_quota("team", plan.site.environment.queues["team"], plan.site, runs) for runs in (plan.runs, pods, ())
    )
    assert with_files == held != without


def test_going_back_to_a_run_that_is_gone_is_told(files):
    cluster, jobs = training(plan := files.write_job().plan())
    cluster.end(jobs["train"])
    cluster.delete(Ref.of(jobs["train"]))
    cluster.forget("Pod")
    Store(cluster, plan.site, cluster.owners).save(cluster.look(plan).runs.values())
    assert problems(files, cluster) == []
    cluster.end(cluster.submit(files.write_job(run=2).run()))
    assert [each.code for each in problems(files.write_job(), cluster)] == ["gone"]
