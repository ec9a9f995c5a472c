"""What `status` says of a run and which pods `logs` reads, for states that simulated nodes never reach."""

import json
import threading

import pytest
from typer.testing import CliRunner

from tests.memory_cluster import MemoryCluster, ago
from trainstack.cli import stop
from trainstack.cli.main import app
from trainstack.cluster.client import Ref, Rejected, Unreachable
from trainstack.messages.problems import Failure
from trainstack.status import watch
from trainstack.status.report import standings


class Lab:
    """A project whose runs are all submitted to a cluster in memory."""

    def __init__(self, files, monkeypatch):
        self.files, self.monkeypatch = files, monkeypatch

    def submit(self, **keys):
        self.plan = self.files.write_job(**{"nodes": 2} | keys).plan()
        self.cluster = MemoryCluster(self.plan.site)
        self.cluster.lines = lambda ref, container, **_: [f"2026-01-01T00:00:00.1Z {container} of {ref.name}"]
        self.monkeypatch.setattr(watch, "connect", lambda _: self.cluster)
        self.jobs = [self.cluster.submit(run) for run in self.plan.runs]
        return self.jobs[0]

    def standing(self):
        plan = self.files.plan()
        return standings(plan, self.cluster.look(plan))[0]

    def between_looks(self, *steps):
        steps = iter(steps)
        self.monkeypatch.setattr(watch.time, "sleep", lambda seconds: seconds == 2 and next(steps)())

    def run(self, *arguments, stdin=None):
        done = CliRunner().invoke(app, [*arguments, "-C", str(self.files.directory)], input=stdin)
        assert isinstance(done.exception, Failure | None), done.output
        return done


@pytest.fixture
def lab(files, monkeypatch):
    return Lab(files, monkeypatch)


def waiting(reason, message="", **rest):
    return {"image": "example.com/train:1", "state": {"waiting": {"reason": reason, "message": message}}, **rest}


def exited(code, message="", reason="Error", at="2026-01-01T00:00:00Z"):
    return {"state": {"terminated": {"exitCode": code, "reason": reason, "message": message, "finishedAt": at}}}


def unschedulable(message):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}


@pytest.mark.parametrize(
    ("pod", "code", "words"),
    [
        (
            unschedulable("0/2 nodes: 2 Insufficient cpu. preemption: no"),
            "no-node",
            "rank 0: 0/2 nodes: 2 Insufficient cpu.",
        ),
        (unschedulable("pod has unbound immediate PersistentVolumeClaims"), "volume", "a volume is not ready"),
        (
            {"container": waiting("ImagePullBackOff", "denied")},
            "image-pull",
            "example.com/train:1 cannot be pulled: denied",
        ),
        (
            {"container": waiting("CreateContainerConfigError", 'secret "hf" not found')},
            "cannot-start",
            '"hf" not found',
        ),
        (
            {"container": waiting("CrashLoopBackOff", lastState=exited(3)["state"])},
            "exit-code",
            "code 3; it is about to be",
        ),
        ({"container": waiting("ContainerCreating")}, "starting", "its pods are starting"),
    ],
)
def test_why_a_pod_waits(lab, pod, code, words):
    job = lab.submit()
    lab.cluster.pod(job, phase="Pending", **pod)
    reason = lab.standing().reason
    assert reason.code == code and words in reason.message and "preemption" not in reason.message and reason.next


def test_events_explain_what_no_status_does(lab):
    job = lab.submit()
    assert "no pods yet" in lab.standing().reason.message
    lab.cluster.event(job, "FailedCreate", "exceeded quota: pools", type="Warning")
    assert lab.standing().reason.code == "quota"
    lab.cluster.event(job, "FailedCreate", "serviceaccount not found", type="Warning")
    assert lab.standing().reason.message == "its pods cannot be created: serviceaccount not found"
    pod = lab.cluster.pod(job, phase="Pending")
    lab.cluster.event(pod, "FailedMount", "no driver")
    assert lab.standing().reason.message == "a volume cannot be mounted: no driver"
    lab.cluster.event(pod, "Pulling")
    assert lab.standing().reason.code == "starting"


@pytest.mark.parametrize(
    ("pods", "condition", "message"),
    [
        ([exited(1), exited(137, reason="OOMKilled", at="2026-02")], {}, "rank 1 ran out of memory"),
        ([exited(1, "torch.OutOfMemoryError: CUDA out of memory.")], {}, "rank 0 ran out of GPU memory"),
        (
            [exited(1, "peer left", at="2026-02"), exited(2, "a\n\x1b[31mKeyError\n")],
            {},
            "rank 1 ended with exit code 2: KeyError",
        ),
        (
            [exited(3, f"[1,0]<stderr>:a bug\n[1,0]<stderr>:\n{'-' * 74}\nmpirun detected that\n{'-' * 74}\n")],
            {},
            "rank 0 ended with exit code 3: [1,0]<stderr>:a bug",
        ),
        (
            [exited(1, f"[rank1]: KeyError: 7\nChildFailedError:\n{'=' * 60}\ntrain.py FAILED\n{'=' * 60}")],
            {},
            "rank 0 ended with exit code 1: [rank1]: KeyError: 7",
        ),
        ([exited(1, f"train.py FAILED\n{'=' * 60}")], {}, "rank 0 ended with exit code 1"),
        ([exited(143)], {"reason": "DeadlineExceeded"}, "it ran past its deadline"),
        ([], {"message": "backoff limit reached"}, "backoff limit reached"),
    ],
)
def test_why_a_run_failed(lab, pods, condition, message):
    job = lab.submit()
    for rank, container in enumerate(pods):
        sidecar = {"name": "board", **exited(137, at="2025")}
        lab.cluster.pod(job, rank, "Failed", container, initContainerStatuses=[sidecar])
    lab.cluster.end(job, False, **condition)
    assert (lab.standing().state, lab.standing().reason.message) == ("failed", message)


@pytest.mark.parametrize("peer_is_left", [False, True])
def test_a_deleted_pod_s_lack_of_memory_outweighs_its_peers_exits(lab, peer_is_left):
    job = lab.submit(kind="pytorch", nodes=2)
    report = "Error pod train-worker-{} container pytorch exitCode: {} terminated message: "
    lab.cluster.event(job, "Error", report.format(0, 1), type="Warning")
    lab.cluster.event(job, "OOMKilled", report.format(1, 137), type="Warning")
    if peer_is_left:
        lab.cluster.pod(job, 0, "Failed", exited(1))
    lab.cluster.end(job, False)
    assert lab.standing().reason.message == "rank 1 ran out of memory"


@pytest.mark.parametrize("partly_placed", [False, True])
def test_a_waiting_run_says_that_its_pool_has_shrunk(lab, partly_placed):
    job = lab.submit(nodes=4)
    if partly_placed:
        lab.cluster.pod(job, 0)
        unplaced = {"type": "PodScheduled", "status": "False", "message": "0/4 nodes are available"}
        lab.cluster.pod(job, 1, "Pending")["status"]["conditions"] = [unplaced]
        assert (lab.standing().state, lab.standing().reason.code) == ("running", "no-node")
    pools = json.loads(lab.plan.stack.environment.model_dump_json(by_alias=True, exclude_unset=True))["pools"]
    lab.files.write_stack(pools={"gpu": pools["gpu"] | {"nodes": 3}})
    assert "it needs 32 accelerators, and pool gpu now has 24" in lab.standing().reason.message


def test_hours_and_cost_run_from_the_first_pod_to_the_end_and_outlive_the_job(lab):
    job = lab.submit()
    assert (lab.standing().accelerator_hours, lab.standing().cost) == (0, 0)
    lab.cluster.pod(job, startTime=ago(minutes=90))
    assert lab.standing().accelerator_hours == pytest.approx(24, abs=0.5)
    lab.cluster.end(job)
    lab.run("status")
    lab.cluster.forget("Event")
    lab.cluster.delete(Ref.of(job))
    (run,) = json.loads(lab.run("status", "--json").stdout)["runs"]
    assert (run["state"], run["outcome"], run["acceleratorHours"]) == ("gone", "succeeded", pytest.approx(8, abs=0.5))
    assert run["cost"] == pytest.approx(lab.plan.runs[0].hourly_cost / 2, rel=0.05)


def test_requests_do_not_grow_with_the_runs_and_a_sweep_is_one_line(lab):
    counts = []
    for size in (2, 40):
        lab.submit(matrix={"RATE": [str(each) for each in range(size)]})
        for job in lab.jobs[1:]:
            lab.cluster.pod(job)
        # The first records the starts.
        lab.run("status")
        lab.cluster.requests = 0
        text = lab.run("status").stdout
        counts.append(lab.cluster.requests)
    assert counts[0] == counts[1]
    assert "40 runs  39 running, 1 pending" in text and text.count("\n") < 6
    assert lab.run("status", "train").stdout.count("RATE=") == 40


def test_wait_sits_out_an_outage_and_exits_with_the_result(lab):
    for succeeded in (True, False):
        job, cluster = lab.submit(), lab.cluster

        def cut(*_, **__):
            raise Unreachable("no answer")

        lab.between_looks(
            lambda: setattr(cluster, "items", cut),  # noqa: B023
            lambda: delattr(cluster, "items"),  # noqa: B023
            lambda: cluster.end(job, succeeded),  # noqa: B023
        )
        done = lab.run("status", "--wait", "--json")
        assert done.exit_code == (0 if succeeded else 1)
        assert done.stderr.count("no answer; trying again") == done.stderr.count("answers again") == 1
        assert [run["state"] for run in json.loads(done.stdout)["runs"]] == ["succeeded" if succeeded else "failed"]


def test_watch_prints_only_changes(lab):
    job = lab.submit()
    lab.between_looks(lambda: None, lambda: lab.cluster.pod(job), lambda: None, lambda: lab.cluster.end(job))
    assert lab.run("status", "--watch", "--wait").stdout.count("GPU-HOURS") == 3


def test_wait_fails_for_a_run_that_was_never_submitted(lab):
    lab.submit()
    lab.cluster.end(lab.jobs[0])
    lab.files.write_job(run=2)
    assert "1 run did not succeed: 1 new" in str(lab.run("status", "--wait").exception)


@pytest.mark.parametrize("mistake", [{"nodes": "many"}, {"pool": "misspelt"}])
def test_wait_does_not_take_an_earlier_success_for_that_of_a_job_with_errors(lab, mistake):
    job = lab.submit()
    lab.cluster.end(job)
    lab.files.write_job(**mistake)
    assert "the files have errors" in str(lab.run("status", "train", "--wait").exception)


@pytest.mark.parametrize("command", [("status", "--wait"), ("logs",), ("stop", "--yes")])
def test_an_empty_name_as_from_an_unset_variable_is_refused(lab, command):
    lab.submit()
    assert "no job or run called" in str(lab.run(*command, "").exception)


@pytest.mark.parametrize("by_run", [False, True])
@pytest.mark.parametrize(("edit", "advice"), [({}, "Or, to train again"), ({"run": 2}, "`pulumi up` now submits")])
def test_stop_says_what_comes_next(lab, by_run, edit, advice):
    job = lab.submit()
    job["status"]["failed"] = 1
    lab.files.write_job(nodes=2, **edit)
    assert advice in lab.run("stop", job["metadata"]["name"] if by_run else "train", "--yes").stdout
    assert Ref.of(job) not in lab.cluster.objects


def test_stop_leaves_a_run_that_finished_while_it_asked(lab):
    job = lab.submit()
    lab.cluster.pod(job)
    lab.monkeypatch.setattr(stop.typer, "confirm", lambda _: lab.cluster.end(job) or True)
    assert lab.run("stop", "train").stdout.endswith("Nothing to stop: train has no active run (succeeded).\n")
    assert Ref.of(job) in lab.cluster.objects


def test_a_reader_can_see_runs_but_stops_none(lab):
    job = lab.submit()
    lab.cluster.pod(job)

    def forbidden(*_):
        raise Rejected(403, "forbidden")

    lab.cluster.patch = forbidden
    assert "running" in lab.run("status").stdout
    assert "cannot stop train: forbidden" in str(lab.run("stop", "train", "--yes").exception)
    assert Ref.of(job) in lab.cluster.objects


def test_logs_come_from_each_ranks_latest_pod_at_the_step_that_it_is_at(lab):
    job = lab.submit(kind="pytorch")
    lab.cluster.pod(job, 0, "Failed", exited(1))
    retry = lab.cluster.pod(job, 0, created=ago(minutes=1))["metadata"]["name"]
    steps = [{"name": name, "state": {"running": {}}} for name in ("board", "prepare")]
    other = lab.cluster.pod(job, 1, "Pending", waiting("PodInitializing"), initContainerStatuses=steps)["metadata"][
        "name"
    ]
    assert lab.run("logs", "train").stdout == f"[rank 0] main of {retry}\n[rank 1] prepare of {other}\n"
    assert lab.run("logs", "train", "--rank", "1", "-c", "board").stdout == f"board of {other}\n"
    assert "from 0 to 1" in str(lab.run("logs", "train", "--rank", "2").exception)
    assert "did you mean prepare?" in str(lab.run("logs", "train", "-c", "prepar").exception)
    assert "did you mean train?" in str(lab.run("logs", "trian").exception)


def test_a_job_with_further_completions_has_a_rank_for_each(lab):
    job = lab.submit(nodes=1, completions=3)
    job["spec"]["completions"] = 3
    first, last = (lab.cluster.pod(job, rank)["metadata"]["name"] for rank in (0, 2))
    assert lab.run("logs", "train", "--rank", "2").stdout == f"main of {last}\n"
    assert lab.run("logs", "train").stdout == f"[rank 0] main of {first}\n[rank 2] main of {last}\n"


def test_an_mpi_jobs_output_is_its_launchers(lab):
    job = lab.submit(kind="mpi")
    worker = lab.cluster.pod(job, 1)["metadata"]["name"]
    assert "no output yet" in str(lab.run("logs", "train").exception)
    launcher = lab.cluster.pod(job, None)["metadata"]["name"]
    assert lab.run("logs", "train").stdout == f"main of {launcher}\n"
    assert lab.run("logs", "train", "--rank", "1").stdout == f"main of {worker}\n"


def test_following_waits_for_the_first_pod_and_goes_on_across_a_retry(lab):
    job = lab.submit(nodes=1)
    lab.between_looks(
        lambda: lab.cluster.pod(job),
        lambda: None,
        lambda: lab.cluster.pod(job, created=ago(minutes=1)),
        lambda: lab.cluster.end(job),
    )
    done = lab.run("logs", "train", "-f")
    assert len(set(done.stdout.splitlines())) == done.stdout.count("\n") == 2
    assert "no output yet" in done.stderr


@pytest.mark.parametrize(
    ("status", "pod", "warning", "started"),
    [
        ({}, None, False, False),
        ({"startTime": ago(hours=1)}, ago(hours=1), False, False),
        ({"startTime": ago(hours=2)}, None, True, False),
        ({"startTime": ago(hours=2)}, None, False, True),
        ({"startTime": ago(hours=2)}, ago(minutes=1), False, True),
        ({"startTime": ago(hours=2), "failed": 1}, None, True, True),
    ],
    ids=["no controller", "first pod waits", "pods refused", "between pods", "replacement waits", "retry refused"],
)
def test_whether_a_run_without_a_running_pod_has_started(lab, status, pod, warning, started):
    job = lab.submit()
    job["status"] = status
    if pod:
        lab.cluster.pod(job, phase="Pending", created=pod)
    if warning:
        lab.cluster.event(job, "FailedCreate", type="Warning")
    assert bool(lab.standing().started) == started


def test_following_goes_on_where_a_broken_connection_left_off(lab):
    job = lab.submit(nodes=1)
    lab.cluster.pod(job)
    stamps = ("01.1", "02.1", "02.2", "02.3", "03.1", "04.1")
    log = [f"2026-01-01T00:00:{stamp}Z {text}" for stamp, text in zip(stamps, "abbcde", strict=True)]
    # It breaks, is closed as idle, and lasts.
    ends = iter((3, 5, 6))

    def lines(ref, sinceTime="", **_):
        end = next(ends, 6)
        yield from (line for line in log[:end] if line[:19] >= sinceTime[:19])
        if end == 3:
            raise Unreachable("the connection broke")

    def settle():
        for thread in set(threading.enumerate()) - before:
            thread.join()

    before, lab.cluster.lines = set(threading.enumerate()), lines
    lab.between_looks(settle, lambda: settle() or lab.cluster.end(job))
    done = lab.run("logs", "train", "-f")
    assert (done.stdout.split(), done.exit_code) == (list("abbcde"), 0)


def test_the_cause_of_a_failure_outlives_its_job_without_the_programs_output(lab):
    job = lab.submit()
    lab.cluster.pod(job, 1, "Failed", exited(3, "bad token hunter2"))
    lab.cluster.end(job, False)
    assert "hunter2" in lab.run("status").stdout
    lab.cluster.delete(Ref.of(job))
    lab.cluster.forget("Pod")
    assert "failed (rank 1 ended with exit code 3) and is gone" in lab.run("status").stdout
    assert "hunter2" not in str(lab.cluster.objects)


def test_history_is_read_only_when_it_is_asked_for(lab):
    lab.submit()
    old = lab.jobs[0]["metadata"]["name"]
    lab.cluster.end(lab.jobs[0])
    lab.cluster.delete(Ref.of(lab.jobs[0]))
    lab.run("status")
    lab.files.write_job(run=2)
    assert not lab.cluster.look(lab.files.plan()).runs
    assert old not in lab.run("status", "train").stdout
    assert all(old in lab.run("status", *words).stdout for words in (["--all"], ["train", "--all"], [old]))


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"output": None}, "o train again, set `run: 2`"),
        ({}, " from its checkpoints, set `resume: {run}`. Otherwise"),
        ({"resume": "train-0a", "run": 4}, " from its checkpoints, keep `resume` and set `run: 5`"),
        ({"matrix": {"RATE": ["1"]}}, "`resume: {run}`; raising `run`"),
    ],
)
@pytest.mark.parametrize("container", [exited(1), exited(137, reason="OOMKilled")])
def test_after_a_failure_the_step_that_keeps_the_checkpoints_comes_first(lab, keys, advice, container):
    job = lab.submit(**{"mounts": {"/d": "shared"}, "output": "/d"} | keys)
    lab.cluster.pod(job, 0, "Failed", container)
    lab.cluster.end(job, False)
    advice = advice.format(run=job["metadata"]["name"])
    assert advice in lab.standing().reason.next and "`run" not in lab.standing().reason.next.partition(advice)[0]
    lab.cluster.delete(Ref.of(job))
    assert advice in lab.standing().reason.next


def test_following_that_advice_gives_a_new_run_in_the_same_directory(lab):
    keys = {"mounts": {"/d": "shared"}, "output": "/d"}
    first = lab.files.write_job(**keys).run()
    second = lab.files.write_job(**keys, resume=first.name).run()
    third = lab.files.write_job(**keys, resume=first.name, run=2).run()
    assert (
        len({run.name for run in (first, second, third)}) == 3
        and first.directory == second.directory == third.directory
    )


def test_a_run_that_a_destroy_has_missed_can_be_stopped(lab):
    job = lab.submit()
    lab.cluster.forget("ConfigMap")
    assert "To train again" in lab.run("stop", "train", "--yes").stdout
    assert Ref.of(job) not in lab.cluster.objects
