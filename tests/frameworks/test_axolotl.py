"""Real Axolotl and TensorBoard, started by the `axolotl` kind's own commands."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from tests.frameworks.environment import MODEL
from tests.kubelet.jobs import SMALL
from tests.kubelet.runs import patiently
from trainstack.recipes.axolotl import CUDA_SETUP

CONFIG = {
    "base_model": MODEL,
    "adapter": "lora",
    "lora_r": 4,
    "lora_alpha": 16,
    "lora_target_modules": ["q_proj", "v_proj"],
    "datasets": [{"path": "/job/data.jsonl", "type": "completion"}],
    "dataset_num_proc": 1,
    "sequence_len": 32,
    "micro_batch_size": 1,
    "gradient_accumulation_steps": 1,
    "learning_rate": 0.005,
    "optimizer": "adamw_torch",
    "bf16": False,
    "max_steps": 8,
    "save_steps": 2,
    "logging_steps": 1,
}
FILES = {
    "data.jsonl": "".join(json.dumps({"text": f"Pool {n} lends its nodes to the queue."}) + "\n" for n in range(16)),
    "plugins.py": (Path(__file__).with_name("scripts") / "plugins.py").read_text(),
}


def folder(**config):
    return FILES | {"config.yml": yaml.safe_dump(CONFIG | config)}


@pytest.fixture(scope="module")
def runs(deploy, libraries):
    path = f"{libraries}/bin:/usr/bin:/bin"
    env = {"PYTHONPATH": "/job", "HF_HUB_CACHE": "/models", "HF_HUB_OFFLINE": 1}
    job = SMALL | {
        "kind": "axolotl",
        "mounts": SMALL["mounts"] | {str(libraries): "libraries", "/models": "models"},
        "gracePeriod": "1s",
        "retries": 0,
    }
    # The sidecar gets neither the job's variables nor its other mounts, and the image has no TensorBoard.
    board = {
        "name": "tensorboard",
        "env": [{"name": "PATH", "value": path}],
        "volumeMounts": [{"name": "libraries", "mountPath": str(libraries)}],
    }
    killed = job | {"env": env | {"PATH": path}, "patch": {"spec": {"template": {"spec": {"initContainers": [board]}}}}}
    # This one finds Axolotl only if the script at the path of the image's CUDA setup has been sourced.
    pair = job | {
        "nodes": 2,
        "tensorboard": False,
        "env": env | {"ACCELERATE_USE_CPU": "true"},
        "files": {CUDA_SETUP: "setup.sh"},
    }
    return deploy(
        {
            "killed": (killed, folder(plugins=["plugins.Stall"])),
            "pair": (pair, folder(plugins=["plugins.OnCpu"], max_steps=2) | {"setup.sh": f"export PATH={path}\n"}),
        }
    )


@dataclass
class Attempt:
    log: str
    board: dict[int, float]  # the loss by step, as TensorBoard gave it
    unfinished: set[str]  # the files of the checkpoint that it was saving


@pytest.fixture(scope="module")
def first(runs):
    """The first attempt of `killed`, which this evicts while it saves step 4."""
    runs.reach("killed", "waiting")
    attempt = Attempt(
        runs.log("killed"),
        patiently(lambda: board if 4 in (board := tensorboard(runs, "killed")) else None, "TensorBoard to show step 4"),
        {file.name for file in (runs.output("killed") / "checkpoint-4").iterdir()},
    )
    runs.evict("killed", "worker", 0)
    return attempt


def tensorboard(runs, job):
    """Asks the pod behind the run's Service. The node has no kube-proxy to do that."""
    (found,) = runs.project.items(
        "discovery.k8s.io/v1", "EndpointSlice", labelSelector=f"kubernetes.io/service-name={runs.name(job)}-tb"
    )
    base = f"http://{found['endpoints'][0]['addresses'][0]}:{found['ports'][0]['port']}/data"

    def get(path):
        with build_opener(ProxyHandler({})).open(f"{base}/{path}", timeout=60) as answer:
            return json.load(answer)

    try:
        queries = [urlencode({"run": name, "tag": "train/loss"}) for name in get("runs")]
        return {step: loss for query in queries for _, step, loss in get(f"plugin/scalars/scalars?{query}")}
    except URLError:
        return {}


def state(runs, job, step):
    return json.loads((runs.output(job) / f"checkpoint-{step}/trainer_state.json").read_text())


def logged(log):
    return [float(loss) for loss in re.findall(r"\{'loss': '?([\d.]+)", log)]


def test_training_reads_what_preprocessing_wrote(runs, first):
    assert f"Loading prepared dataset from disk at /runs/dev/{runs.name('killed')}/prepared/" in first.log


def test_tensorboard_answers_with_the_loss(first):
    assert first.board == pytest.approx(dict(enumerate(logged(first.log), 1)), rel=1e-3)


def test_a_pod_killed_while_it_saves_resumes_from_the_last_whole_checkpoint(runs, first):
    assert "adapter_model.safetensors" in first.unfinished
    assert "optimizer.pt" not in first.unfinished
    assert runs.end("killed") == "succeeded", runs.log("killed")
    again = logged(runs.log("killed"))
    assert len(again) == 6
    # Step 4's loss is the same only if the weights, the optimizer and the place in the data all came back.
    assert again[:2] == pytest.approx([first.board[3], first.board[4]], rel=1e-3)


def test_it_learns_and_leaves_its_adapter_in_the_runs_directory(runs, first):
    assert runs.end("killed") == "succeeded", runs.log("killed")
    assert logged(runs.log("killed"))[-1] < first.board[1] / 2
    assert (runs.output("killed") / "adapter_model.safetensors").exists()


def test_two_pods_train_one_model(runs):
    assert runs.end("pair") == "succeeded", runs.log("pair")
    # Two steps on each of two ranks cover 4 of the 16 rows, and each rank saves its own random state.
    assert state(runs, "pair", 2)["epoch"] == 4 / 16
    saved = {file.name for file in (runs.output("pair") / "checkpoint-2").glob("rng_state*")}
    assert saved == {"rng_state_0.pth", "rng_state_1.pth"}


def test_two_pods_prepare_the_rows_in_one_order(runs):
    # Each rank takes its share by position, so otherwise they would overlap.
    assert runs.end("pair") == "succeeded", runs.log("pair")
    (lead,), (other,) = (runs.output("pair").glob(f"prepared-{pod}/*/*.arrow") for pod in (0, 1))
    assert lead.read_bytes() == other.read_bytes()
