"""The kinds that become a Job. Axolotl and ssiog are stand-ins that record their arguments."""

import json

import pytest

from tests.kubelet.jobs import AWKWARD, TOKEN

pytestmark = pytest.mark.xdist_group("kubelet")


def calls(runs, job):
    """The stand-ins' arguments, by step and pod."""
    return {file.stem: json.loads(file.read_text()) for file in (runs.volume / "calls" / runs.name(job)).iterdir()}


def test_indexed_pods_reach_each_other_by_name(runs):
    assert runs.end("peers") == "succeeded"
    lines = sorted(runs.log("peers").splitlines())
    assert lines == ["1 reached the lead", "2 reached the lead", "heard from 1", "heard from 2"]


def test_an_init_steps_output_reaches_a_script_in_a_subfolder(runs):
    (report,) = runs.reports("steps")
    assert report["prepared"] == f"for {runs.name('steps')}"


def test_a_sidecar_that_never_exits_does_not_keep_the_job_from_completing(runs):
    (report,) = runs.reports("steps")
    assert report["sidecar"]


def test_secrets_values_and_arguments_arrive_unchanged(runs):
    (report,) = runs.reports("steps")
    assert report["args"] == [AWKWARD]
    expected = {"AWKWARD": AWKWARD, "TOKEN": TOKEN, "EXPANDED": runs.name("steps"), "ESCAPED": "$(TRAINSTACK_RUN)"}
    assert report["env"] == expected


def test_a_command_that_always_fails_ends_the_job_within_its_retries(runs):
    assert runs.end("batch-bug") == "failed"
    assert (runs.output("batch-bug") / "attempts").read_text().split() == ["0", "0"]


def test_an_eviction_uses_up_no_retry(runs):
    assert runs.end("evicted") == "succeeded"
    assert (runs.output("evicted") / "waiting").read_text().count("\n") == 2


def test_axolotl_trains_on_what_it_preprocessed_with_tensorboard_beside_it(runs):
    assert runs.end("axolotl") == "succeeded"
    output = f"/runs/dev/{runs.name('axolotl')}"
    shared = ["/job/config.yml", "--output-dir", output, "--dataset-prepared-path", f"{output}/prepared"]
    shared += ["--seed", "42"]
    assert calls(runs, "axolotl") == {
        "tensorboard-0": ["--logdir", output, "--host", "0.0.0.0", "--port", "6006"],
        "preprocess-0": ["preprocess", *shared],
        "train-0": ["train", *shared, "--auto-resume-from-checkpoints", "--use-tensorboard", "--learning-rate", "2e-5"],
    }
    assert runs.log("axolotl") == "train with base_model: tiny"


def test_two_axolotl_pods_meet_through_the_real_torchrun(runs):
    assert runs.end("axolotl-two") == "succeeded"
    run = runs.name("axolotl-two")
    met = sorted(line for line in runs.log("axolotl-two").splitlines() if line.startswith("rank"))
    assert met == [f"rank {rank} of 2 met at {run}-0.{run}" for rank in (0, 1)]


def test_a_failed_preprocessing_fails_the_job_before_it_trains(runs):
    assert runs.end("axolotl-bug") == "failed"
    assert list(calls(runs, "axolotl-bug")) == ["preprocess-0"]


def test_each_benchmark_pod_gets_its_settings_and_leaves_its_results(runs):
    assert runs.end("benchmark") == "succeeded"
    run = runs.name("benchmark")
    for pod in (0, 1):
        assert calls(runs, "benchmark")[f"training-{pod}"] == [
            *("--read-order", "Sequential", "FullRandom", "--prefix=/runs", "--epochs=2", "--group-size=2"),
            *(f"--group-member-id={pod}", f"--group-coordinator-address={run}-0.{run}", "--label=two words"),
            *("--log-metrics=True", "--clear-pagecache-after-epoch=", f"--metrics-file=/tmp/results-{pod}.csv"),
        ]
        assert (runs.output("benchmark") / f"results-{pod}.csv").read_text() == f"pod {pod}"


def test_a_failed_benchmark_fails_the_job_and_still_leaves_its_results(runs):
    assert runs.end("benchmark-bug") == "failed"
    (pod,) = runs.pods("benchmark-bug")
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 7
    assert (runs.output("benchmark-bug") / "results-0.csv").read_text() == "pod 0"
