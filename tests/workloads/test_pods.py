"""What a job's few keys become."""

import random
import re

import pytest

from tests.builders import ENVIRONMENT, KARPENTER
from trainstack.objects.runs import companion_manifests, job_manifest
from trainstack.runs.record import record_of
from trainstack.spec.quantities import GI, MI
from trainstack.workloads.pod import escaped

OUTPUT = {"mounts": {"/out": "shared"}, "output": "/out"}


def objects(files, /, **keys):
    plan = files.write_job(**keys).plan()
    (run,) = plan.runs
    return job_manifest(run, record_of(run, plan.site).to_json(), plan.site), *companion_manifests(run, plan.site)


def pod(job, role="Worker"):
    spec = job["spec"]
    return (spec.get("pytorchReplicaSpecs") or spec.get("mpiReplicaSpecs") or {role: spec})[role]["template"]["spec"]


def main(job, role="Worker"):
    return pod(job, role)["containers"][0]


def env(container):
    return {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in container["env"]}


def on(files, machine, **pool):
    pool = {"machine": machine, "nodes": 4, "zone": "us-east-1a", "provisioner": KARPENTER, **pool}
    return files.write_stack(pools={"gpu": pool})


def test_a_bare_job_gets_the_safe_defaults(files):
    (job,) = objects(files)
    spec, container = pod(job), main(job)
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "8"}
    assert container["resources"]["requests"] == {"cpu": "71700m", "memory": "811904Mi", "nvidia.com/gpu": "8"}
    assert spec["volumes"] == [{"name": "trainstack-shm", "emptyDir": {"medium": "Memory"}}]
    assert container["volumeMounts"] == [{"name": "trainstack-shm", "mountPath": "/dev/shm"}]
    assert {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"} in spec["tolerations"]
    assert (spec["nodeSelector"], spec["restartPolicy"]) == ({"trainstack/pool": "demo-dev-gpu"}, "Never")
    assert job["spec"]["template"]["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
    assert job["metadata"]["annotations"]["pulumi.com/skipAwait"] == "true"
    (rule,) = job["spec"]["podFailurePolicy"]["rules"]
    assert (rule["action"], rule["onPodConditions"][0]["type"]) == ("Ignore", "DisruptionTarget")
    assert job["spec"]["backoffLimit"] == 3
    assert not {"ttlSecondsAfterFinished", "completionMode", "suspend"} & job["spec"].keys()


def test_indexed_pods_have_names_through_a_service_of_the_run(files):
    job, service = objects(files, nodes=3)
    name = job["metadata"]["name"]
    assert (job["spec"]["completionMode"], job["spec"]["completions"], job["spec"]["parallelism"]) == ("Indexed", 3, 3)
    assert pod(job)["subdomain"] == service["metadata"]["name"] == name
    assert service["spec"]["selector"].items() <= job["spec"]["template"]["metadata"]["labels"].items()
    assert (env(main(job))["TRAINSTACK_LEAD"], env(main(job))["TRAINSTACK_WORLD_SIZE"]) == (f"{name}-0.{name}", "24")


@pytest.mark.parametrize(
    ("machine", "keys", "efa", "fabric"),
    [
        ("p5.48xlarge", {}, None, {}),
        ("p5.48xlarge", {"nodes": 2}, "32", {"FI_EFA_USE_HUGE_PAGE": "0"}),
        ("p5.48xlarge", {"nodes": 2, "accelerators": 2}, "8", {"FI_EFA_USE_HUGE_PAGE": "0"}),
        ("p5.48xlarge", {"nodes": 2, "hugepages": "1Gi"}, "32", {}),
        ("p5.48xlarge", {"nodes": 2, "efa": 0}, None, {}),
        ("g5.xlarge", {"nodes": 2}, None, {}),
        (
            "trn1.32xlarge",
            {"nodes": 2},
            "8",
            {"FI_PROVIDER": "efa", "FI_EFA_USE_DEVICE_RDMA": "1", "FI_EFA_USE_HUGE_PAGE": "0"},
        ),
    ],
)
def test_fabric_follows_the_machine(files, machine, keys, efa, fabric):
    container = main(objects(on(files, machine), kind="pytorch", **keys)[0])
    assert container["resources"]["limits"].get("vpc.amazonaws.com/efa") == efa
    assert {name: value for name, value in env(container).items() if name.startswith("FI_")} == fabric


@pytest.mark.parametrize(
    ("machine", "devices", "processes"),
    [
        ("p4d.24xlarge", {"nvidia.com/gpu": "8"}, "8"),
        ("trn1.32xlarge", {"aws.amazon.com/neuron": "16"}, "32"),
        ("trn2.48xlarge", {"aws.amazon.com/neuron": "16"}, "64"),
        ("m6i.xlarge", None, "1"),
    ],
)
def test_pytorch_has_a_rank_for_each_gpu_or_core(files, machine, devices, processes):
    (job,) = objects(on(files, machine), kind="pytorch")
    assert (main(job)["resources"].get("limits"), job["spec"]["nprocPerNode"]) == (devices, processes)
    assert (main(job)["name"], list(job["spec"]["pytorchReplicaSpecs"])) == ("pytorch", ["Worker"])


def test_an_elastic_job_leaves_the_rendezvous_to_the_operator(files):
    (job,) = objects(files, kind="pytorch", nodes=4, minNodes=2)
    assert (job["spec"]["elasticPolicy"]["minReplicas"], job["spec"]["elasticPolicy"]["maxReplicas"]) == (2, 4)
    assert "PET_NODE_RANK" not in env(main(job))


def test_placement_within_the_pool(files):
    on(files, "g5.xlarge", runtimeClass="nvidia", taints=[{"key": "site", "effect": "NoExecute"}])
    keys = {"require": {"a": ["1", "2"]}, "prefer": {"z": {"values": "x", "weight": 90}, "b": "y"}, "onePerNode": True}
    (job,) = objects(files, **keys)
    spec, nodes = pod(job), pod(job)["affinity"]["nodeAffinity"]
    (term,) = nodes["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term["matchExpressions"] == [{"key": "a", "operator": "In", "values": ["1", "2"]}]
    preferred = nodes["preferredDuringSchedulingIgnoredDuringExecution"]
    assert [(each["preference"]["matchExpressions"][0]["key"], each["weight"]) for each in preferred] == [
        ("z", 90),
        ("b", 50),
    ]
    (apart,) = spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert apart["labelSelector"]["matchLabels"]["trainstack/run"] == job["metadata"]["name"]
    assert spec["runtimeClassName"] == "nvidia"
    assert {"key": "site", "operator": "Exists", "effect": "NoExecute"} in spec["tolerations"]


def test_mpi_derives_its_ranks_and_gives_gpus_back(files):
    variables = {"A": "1", "POD": {"field": "metadata.name"}}
    (job,) = objects(files, kind="mpi", nodes=2, env=variables, launcher={"mca": {"pml": "^cm"}})
    spec, line = job["spec"], " ".join(main(job, "Launcher")["args"])
    assert (spec["slotsPerWorker"], spec["launcherCreationPolicy"]) == (8, "WaitForWorkersReady")
    assert spec["runPolicy"]["cleanPodPolicy"] == "Running"
    for part in ("-np 16 ", "ppr:8:node", "-x PATH -x LD_LIBRARY_PATH", "-x A ", "--mca pml ^cm"):
        assert part in line
    assert line.endswith("python train.py")
    assert "ob1" not in line and "POD" not in line
    assert "limits" not in main(job, "Launcher")["resources"]


def test_a_launchers_own_options_replace_the_derived_ones(files):
    (job,) = objects(files, kind="mpi", launcher={"options": ["-N", "8", "--bind-to", "core"]})
    line = main(job, "Launcher")["args"]
    assert ("--map-by" not in line, line.count("--bind-to")) == (True, 1)
    (job,) = objects(files, kind="mpi", command=None, launcher={"command": ["horovodrun", "x"]})
    assert main(job, "Launcher")["args"] == ["horovodrun", "x"]


def test_nccl_test_takes_the_whole_pool(files):
    (job,) = objects(files, kind="nccl-test", image=None, command=None)
    assert job["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] == 4
    assert main(job)["resources"]["limits"] == {"nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "4"}
    assert re.search(r"-np 32 .*all_reduce_perf -b 8", " ".join(main(job, "Launcher")["args"]))


def test_axolotl_trains_on_what_it_prepared_and_resumes(files):
    files.write_stack(secrets={"hub": {"existing": True}})
    token = {"HF_TOKEN": {"secret": "hub", "key": "token"}}
    job, _, service = objects(files, kind="axolotl", command=None, env=token, files={"a.yml": ""}, **OUTPUT)
    (board, preprocess), train = pod(job)["initContainers"], main(job)
    assert (preprocess["command"][-3:], train["command"][-3:]) == (
        ["axolotl", "preprocess", "/job/a.yml"],
        ["axolotl", "train", "/job/a.yml"],
    )
    assert preprocess["args"][2:4] == train["args"][2:4] == ["--dataset-prepared-path", "$(TRAINSTACK_OUTPUT)/prepared"]
    assert {"--auto-resume-from-checkpoints", "--use-tensorboard"} <= set(train["args"])
    assert (preprocess["env"], preprocess["volumeMounts"]) == (train["env"], train["volumeMounts"])
    assert (board["restartPolicy"], "HF_TOKEN" in env(board)) == ("Always", False)
    assert service["spec"]["ports"][0]["port"] == board["ports"][0]["containerPort"]


def test_the_storage_benchmark_is_one_group_on_buckets(files):
    buckets = {"in": {"kind": "gcsfuse", "bucket": "data", "readOnly": True}, **ENVIRONMENT["volumes"]}
    keys = {"mounts": {"/in": "in", "/out": "shared"}, "output": "/out", "benchmark": {"input": "/in", "epochs": 2}}
    job, _ = objects(files.write_stack(volumes=buckets), kind="storage-benchmark", nodes=2, hostNetwork=True, **keys)
    assert {"--group-size=2", "--epochs=2", "--clear-pagecache-after-epoch="} <= set(main(job)["args"])
    assert not any("export" in word for word in main(job)["args"])
    bucket = pod(job)["volumes"][0]["csi"]
    assert (bucket["readOnly"], bucket["volumeAttributes"]["hostNetworkPodKSA"]) == (True, "true")
    assert job["spec"]["template"]["metadata"]["annotations"]["gke-gcsfuse/volumes"] == "true"
    assert (pod(job)["dnsPolicy"], job["spec"]["backoffLimit"]) == ("ClusterFirstWithHostNet", 0)


def test_files_keep_their_paths_under_keys_that_a_configmap_allows(files):
    content = {"a/b.sh": "1", "a_b.sh": "2", "é x.py": "3", "w.bin": b"\xff"}
    job, config_map = objects(files, files=content)
    (source,) = (volume["configMap"] for volume in pod(job)["volumes"] if "configMap" in volume)
    stored = config_map["data"] | config_map["binaryData"]
    assert {item["path"]: stored[item["key"]] for item in source["items"]} == content | {"w.bin": "/w=="}
    assert all(re.fullmatch(r"[-._a-zA-Z0-9]+", key) for key in stored)


def test_a_pod_reserves_its_peak(files):
    steps = {
        "sidecars": [{"name": "s", "cpu": 1, "memory": "1Gi"}],
        "init": [{"name": "i", "cpu": 8, "memory": "64Mi"}],
    }
    requests = files.write_job(cpu=2, memory="512Mi", **steps).run().primary.requests
    assert (requests["cpu"], requests["memory"]) == (9000, GI + 512 * MI)


def test_patch_merges_last_and_by_name(files):
    change = {
        "containers": [{"name": "main", "env": [{"name": "A", "value": "2"}], "tty": True}],
        "enableServiceLinks": None,
    }
    (job,) = objects(files, env={"A": "1", "B": "1"}, patch={"spec": {"template": {"spec": change}}})
    assert (env(main(job))["A"], env(main(job))["B"], main(job)["tty"]) == ("2", "1", True)
    assert "enableServiceLinks" not in pod(job)


def expanded(text):
    """As the kubelet does, with A defined."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else "<a>" if m[1] == "A" else m[0], text)


@pytest.mark.parametrize(
    ("text", "result"),
    [("$(A)/x", "<a>/x"), ("$$(A)", "$(A)"), ("$(dirname $(A))", "$(dirname <a>)"), ("$(hostname)", "$(hostname)")],
)
def test_only_a_name_in_parentheses_expands(text, result):
    assert expanded(escaped(text)) == result


def test_any_other_text_arrives_unchanged():
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chance.choices(["$", "$", "(", ")", " b", "{", "'", "\n"], k=chance.randrange(12)))
        assert expanded(escaped(text)) == text
