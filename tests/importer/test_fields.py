"""What each part of a manifest becomes."""

import subprocess

import pytest
import yaml

from tests import builders
from tests.importer.helpers import MANIFESTS, batch, dump, gpus, imported, keys, lost, mpi, pod, pytorch, template
from trainstack.messages.problems import errors

LOCAL = {"platform": "local"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = builders.Files(tmp_path_factory.mktemp("import")).write_stack(cluster=LOCAL)
    paths = (path for path in sorted(MANIFESTS.iterdir()) if path.name != "placeholders.yaml")
    return files, {job.name: job for job in imported(files, *paths).jobs}


def test_nothing_is_lost_and_all_of_it_passes_preflight(project):
    files, jobs = project
    assert {name: lost(job) for name, job in jobs.items()} == {name: [] for name in files.plan().stack.jobs}
    assert errors(files.problems()) == []


def test_what_was_compared_is_what_the_program_renders(project):
    files, jobs = project
    rendered = files.render()
    assert [obj["metadata"]["name"] for job in jobs.values() for obj in job.rendered if obj not in rendered] == []


def test_a_job_gets_typed_keys(project):
    job = keys(project[1]["shards"])
    assert {key: job[key] for key in ("nodes", "completions", "accelerators", "cpu", "devices", "deadline")} == {
        "nodes": 3,
        "completions": 10,
        "accelerators": 2,
        "cpu": {"request": "1500m", "limit": 4},
        "devices": {"rdma/hca": 1},
        "deadline": "1h30m",
    }
    assert job["labels"]["version"] == "1.10"
    assert job["mounts"]["/export"] == {"volume": "export", "readOnly": True}
    assert [it["operator"] for it in job["matchExpressions"]] == ["Gt", "NotIn", "Exists"]
    assert [step["name"] for step in (*job["init"], *job["sidecars"])] == ["fetch", "metrics"]


def test_dollars_keep_their_meaning_and_only_host_names_change(project):
    main = pod(project[1]["shards"])["containers"][0]
    assert main["args"] == [
        'echo $$$ $$(LR) $(LR) $$(date +%s) ${HOME} "$@"\n'
        "exec /scripts/train.sh --lead $(TRAINSTACK_LEAD):1234 --next $(TRAINSTACK_RUN)-1.$(TRAINSTACK_RUN)"
        " --out /data/shards-0\n"
    ]
    env = {it["name"]: it.get("value") for it in main["env"]}
    # A ConfigMap's text is never expanded, so Kubernetes must halve this to $$5.
    assert (env["PRICE"], env["LR"], env["FLAG"], env["EMPTY"]) == ("$$$5", "2e-5", "no", "")
    assert list(env).index("CORES") < list(env).index("THREADS")


def test_a_config_map_becomes_files_at_their_old_paths(project):
    files, jobs = project
    assert (files.directory / "jobs/dev/shards/scripts/train.sh").read_text() == "#!/bin/sh\nexec python train.py\n"
    mounts = {it["mountPath"]: it.get("subPath") for it in pod(jobs["shards"])["containers"][0]["volumeMounts"]}
    assert files.plan().stack.jobs["shards"].files[mounts["/scripts/.env"]] == "SEED=1"


def test_a_secret_is_referred_to_and_never_copied(project):
    files, jobs = project
    assert keys(jobs["shards"])["env"]["MY_HF_TOKEN"] == {"secret": "tokens", "key": "HF_TOKEN"}
    written = "".join(
        path.read_text() for path in files.directory.rglob("*") if path.is_file() and path.suffix != ".pyc"
    )
    assert "never-copy-this" not in written and "bmV2ZXItY29weS10aGlz" not in written
    assert all(secret.existing for secret in files.plan().stack.environment.secrets.values())


@pytest.mark.parametrize(
    ("index", "printed"),
    [("0", "--role=chief --master=lead it's first\n"), ("2", "--master=lead --peer=run-worker-2\n")],
)
def test_pod_0_runs_the_masters_command(project, index, printed):
    job = keys(project[1]["ddp"])
    script = job["command"][-1].replace("$(TRAINSTACK_LEAD)", "lead").replace("$(TRAINSTACK_RUN)", "run")
    done = subprocess.run(["/bin/sh", "-c", script], env={"TRAINSTACK_INDEX": index}, capture_output=True, text=True)
    assert done.stdout == printed
    assert (job["nodes"], job["memory"], job["mounts"]) == (3, "32Gi", {"/runs": "runs"})
    assert "RANK" not in job["env"]


def test_an_mpirun_line_is_taken_apart(project):
    job = project[1]["old"]
    assert (keys(job)["command"], keys(job)["env"]) == (["python", "train.py"], {"SHARED": "all", "DEBUG": "1"})
    assert keys(job)["launcher"]["options"] == ["-np", "3", "--map-by", "socket", "-x", "HOME"]
    (launcher,), (worker,) = pod(job, "Launcher")["containers"], pod(job)["containers"]
    hidden = {"name": "CUDA_VISIBLE_DEVICES", "value": ""}
    assert hidden in launcher["env"] and hidden not in worker["env"] and hidden["name"] not in launcher["args"]
    assert pod(job, "Launcher")["nodeSelector"]["role"] == "small"


def test_any_other_launcher_keeps_the_images_ssh(project):
    scripted, mpich = project[1]["scripted"], project[1]["mpich"]
    assert pod(scripted)["containers"][0]["command"] == ["bash", "-c", "/usr/sbin/sshd -De -p 2022"]
    (launcher,) = pod(mpich, "Launcher")["containers"]
    assert (launcher.get("command"), launcher["args"]) == (None, ["mpirun", "-ppn", "1", "/pi"])
    assert pod(mpich)["containers"][0].keys().isdisjoint(("command", "args"))
    assert not [it for it in launcher["env"] if "_MCA_" in it["name"]]


def test_what_follows_from_the_pool_is_left_out(files):
    line = "mpirun --allow-run-as-root -np 16 -bind-to none -map-by slot -x PATH -mca pml ob1 python train.py"
    manifest = mpi(line, slotsPerWorker=8)
    worker = manifest["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]
    worker["containers"][0] |= gpus(8, **{"vpc.amazonaws.com/efa": 4})
    worker["nodeSelector"] = {"node.kubernetes.io/instance-type": "p4de.24xlarge"}
    worker["tolerations"] = [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
    result = imported(files, manifest)
    expected = {"kind": "mpi", "pool": "gpu", "nodes": 2, "image": "example.com/train:1"}
    expected["original"] = {"kind": "MPIJob", "name": "train"}
    assert (keys(result.jobs[0]), result.added) == (expected | {"command": ["python", "train.py"]}, {})


@pytest.mark.parametrize(
    ("metadata", "status", "original", "warns"),
    [
        ({"namespace": "theirs"}, None, {"name": "train", "namespace": "theirs"}, False),
        ({"namespace": "<NAMESPACE>"}, None, {"name": "train"}, False),
        ({"uid": "a"}, {"active": 1}, {"name": "train"}, True),
        ({"uid": "a"}, {"conditions": [{"type": "Complete", "status": "True"}]}, {"name": "train"}, False),
    ],
)
def test_a_job_knows_its_original_which_is_no_part_of_its_runs_name(files, metadata, status, original, warns):
    manifest = batch() | ({"status": status} if status else {})
    manifest["metadata"] |= metadata
    (job,) = imported(files, manifest).jobs
    assert keys(job)["original"] == {"kind": "Job", **original}
    assert [warning.code for warning in job.warnings] == ["held"] * warns
    assert "original" not in files.run().form


def test_placeholders_stay_for_preflight_to_name_and_do_not_block_the_next_import(files):
    (job,) = imported(files, MANIFESTS / "placeholders.yaml").jobs
    assert (keys(job)["nodes"], keys(job)["image"], lost(job)) == ("$NODES", "${REGISTRY}train:${TAG}", [])
    named = {problem.path for problem in files.problems()}
    assert {"nodes", "accelerators", "image", "queue", "trainstack:volumes.files.path"} <= named
    assert imported(files, batch()).jobs[0].name == "train"


def test_a_manifest_that_cannot_fit_its_machine_is_imported_and_preflight_says_so(files):
    imported(files, batch(container=gpus(16), nodeSelector={"node.kubernetes.io/instance-type": "p5.48xlarge"}))
    assert [problem.path for problem in errors(files.problems())] == ["accelerators"]


def test_what_nothing_can_hold_is_listed_and_marked_in_the_job(files):
    other = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "cache"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [other]}}
    (job,) = imported(files, batch(affinity=affinity)).jobs
    assert lost(job) == ["podAffinity[kubernetes.io/hostname]"]
    assert "# TODO not carried over: podAffinity[kubernetes.io/hostname]" in job.text
    assert errors(files.problems()) == []


def test_alternative_node_terms_are_joined(files):
    terms = [{"matchExpressions": [{"key": "rack", "operator": "In", "values": [rack]}]} for rack in "ab"]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    (job,) = imported(files, batch(affinity=affinity)).jobs
    assert (keys(job)["require"], lost(job)) == ({"rack": ["a", "b"]}, [])


def test_pools_are_shared_and_grow_only_while_they_are_new(files):
    on_t4 = {"container": gpus(1), "nodeSelector": {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}}
    files.write_stack(cluster=LOCAL)
    first = imported(files, batch(**on_t4), batch({"parallelism": 3}, **on_t4))
    (pool,) = {keys(job)["pool"] for job in first.jobs}
    assert first.added["pools", pool].value["nodes"] == 3
    (larger,) = imported(files, batch({"parallelism": 5}, **on_t4)).jobs
    pools = files.plan().stack.environment.pools
    assert (pools[pool].nodes, pools[keys(larger)["pool"]].nodes) == (3, 5)


@pytest.mark.parametrize(("cluster", "existing"), [(LOCAL, False), ({"platform": "generic", "context": "lab"}, True)])
def test_only_the_embedded_cluster_needs_what_the_manifest_relied_on_created(files, cluster, existing):
    manifest = batch(
        container={"volumeMounts": [{"name": "d", "mountPath": "/d"}]},
        volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}],
        serviceAccountName="trainer",
        priorityClassName="high",
    )
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    imported(files.write_stack(cluster=cluster, pools={}), manifest)
    stack = files.plan().stack.environment
    entries = (stack.volumes["data"], stack.service_accounts["trainer"], stack.priorities["high"], stack.queues["team"])
    assert [entry.existing for entry in entries] == [existing] * 4
    assert errors(files.problems()) == []


def test_any_text_survives_the_job_file(files):
    texts = [
        "",
        "~",
        "null",
        "0o7",
        "1_000",
        "a: b",
        "#c",
        " d ",
        "e\n",
        "\nf",
        "g\n\n",
        "h \ni",
        "\t",
        "é😀",
        "\x1b",
        "*",
    ]
    texts += ["[j]", "k,", "- l", "'", '"', "\\", "2026-01-01", "<<", "=", "?", "m:", "@", "\r\n", "\x85", "\u2028"]
    env = [{"name": f"V{index}", "value": text} for index, text in enumerate(texts)]
    hooks = {"postStart": {"exec": {"command": texts}}}
    manifests = [batch(container={"args": texts, "env": env, "lifecycle": hooks})]
    manifests += [batch(container={"args": texts[start : start + 4]}) for start in range(0, len(texts), 4)]
    jobs = imported(files, *manifests).jobs
    assert [lost(job) for job in jobs] == [[]] * len(jobs)
    assert list(files.plan().stack.jobs["train"].spec.args) == yaml.safe_load(jobs[0].text)["args"] == texts


def test_an_elastic_job_is_capped_at_its_replicas(files):
    manifest = pytorch(Worker={"replicas": 3})
    manifest["spec"]["elasticPolicy"] = {"minReplicas": 2, "maxReplicas": 36, "rdzvBackend": "etcd", "rdzvHost": "etcd"}
    (job,) = imported(files, manifest).jobs
    assert (keys(job)["nodes"], keys(job)["minNodes"], lost(job)) == (3, 2, [])
    assert ("elasticPolicy.maxReplicas", 36, 3) in [(it.field, it.before, it.after) for it in job.differences]


def test_an_elastic_job_keeps_the_variables_that_its_master_brought(files):
    role = {"template": template("pytorch", {"command": ["torchrun", "--rdzv_endpoint=$(MASTER_ADDR)", "train.py"]})}
    manifest = pytorch(Master=role, Worker=role)
    manifest["spec"]["elasticPolicy"] = {"minReplicas": 1}
    (job,) = imported(files, manifest).jobs
    assert (keys(job)["env"]["MASTER_ADDR"], lost(job), errors(files.problems())) == ("$(TRAINSTACK_LEAD)", [], [])


@pytest.mark.parametrize(
    ("name", "headless", "command", "warned"),
    [
        ("lead-svc", True, ["$(TRAINSTACK_LEAD)", "$(TRAINSTACK_LEAD):80", "/lead-svc"], False),
        ("master", True, ["master", "$(TRAINSTACK_LEAD):80", "/master"], True),
        ("my-board", False, ["my-board", "my-board:80", "/my-board"], False),
    ],
)
def test_a_services_name_is_rewritten_only_where_it_must_mean_a_peer(files, name, headless, command, warned):
    spec = {"selector": {"job-name": "train"}, "clusterIP": "None" if headless else None}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}
    manifest = batch({"parallelism": 2}, container={"command": [name, f"{name}:80", f"/{name}"]})
    (job,) = imported(files, service, manifest).jobs
    assert (keys(job)["command"], [it.code for it in job.warnings]) == (command, ["pod-name"] * warned)


def test_what_names_the_main_container_follows_its_new_name(files):
    rule = {"action": "FailJob", "onExitCodes": {"containerName": "trainer", "operator": "In", "values": [42]}}
    cores = {"name": "CORES", "valueFrom": {"resourceFieldRef": {"containerName": "trainer", "resource": "limits.cpu"}}}
    manifest = batch(
        {"podFailurePolicy": {"rules": [rule]}},
        name="trainer",
        container={"env": [cores], "args": ["--threads=$(CORES)"]},
        metadata={"annotations": {"container.apparmor.security.beta.kubernetes.io/trainer": "unconfined"}},
    )
    (job,) = imported(files, manifest).jobs
    assert ("trainer" in job.text, job.text.count("containerName: main"), lost(job)) == (False, 2, [])
    assert files.problems() == []


def test_a_container_that_becomes_a_sidecar_is_reported(files):
    manifest = batch(initContainers=[{"name": "fetch", "image": "a"}])
    spec = manifest["spec"]["template"]["spec"]
    spec["initContainers"].append({"name": "cache", "image": "a", "restartPolicy": "Always"})
    spec["containers"].insert(0, {"name": "evaluate", "image": "a", **gpus(1)})
    (job,) = imported(files, manifest).jobs
    changed = {it.scope: it.verdict for it in job.differences if it.field == "runs"}
    assert changed == {"cache": "changed", "evaluate": "not carried over"}


def test_a_file_that_was_private_is_reported(files):
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ssh"}, "data": {"config": "a"}}
    volume = {"name": "ssh", "configMap": {"name": "ssh", "defaultMode": 0o400}}
    manifest = batch(container={"volumeMounts": [{"name": "ssh", "mountPath": "/ssh"}]}, volumes=[volume])
    (job,) = imported(files, config, manifest).jobs
    assert ("files[/ssh/config].mode", "0400", "changed") in [
        (it.field, it.before, it.verdict) for it in job.differences
    ]


def test_the_stack_gets_what_only_the_patch_names(files):
    manifest = mpi()
    launcher, worker = (role["template"]["spec"] for role in manifest["spec"]["mpiReplicaSpecs"].values())
    launcher["serviceAccountName"], worker["serviceAccountName"] = "launch", "work"
    worker["volumes"].append({"name": "out", "persistentVolumeClaim": {"claimName": "results"}})
    worker["containers"][0]["volumeMounts"] = [{"name": "out", "mountPath": "/out", "subPathExpr": "$(HOME)"}]
    added = imported(files, manifest).added
    assert {("serviceAccounts", "launch"), ("volumes", "results")} <= added.keys()
    assert "patch-risk" not in [problem.code for problem in files.problems()]


def test_a_master_and_a_worker_may_spell_out_their_ranks(files):
    def role(rank):
        return {"template": template("pytorch", {"command": ["torchrun", f"--node_rank={rank}", "train.py"]})}

    imported(files, pytorch(Master=role(0), Worker=role(1)))
    assert files.problems() == []


def _patching(**pod):
    return {"patch": {"spec": {"template": {"spec": pod}}}}


_SPREAD = {"maxSkew": 1, "topologyKey": "rack"}


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        ({"files": {"/etc/app": "missing"}}, ("error", "unknown-name")),
        ({"devices": {"nvidia.com/gpu": 1}}, ("error", "invalid-value")),
        ({"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["many"]}]}, ("error", "invalid-value")),
        ({"kind": "mpi", "launcher": {"args": ["mpirun"]}}, ("error", "invalid-value")),
        ({"kind": "nccl-test", "launcher": {"args": ["-v"]}}, ("error", "invalid-value")),
        ({"kind": "mpi", "ownSsh": True, "launcher": {"options": ["-v"]}}, ("error", "invalid-value")),
        (_patching(topologySpreadConstraints=[_SPREAD | {"whenUnsatisfiable": "DoNotSchedule"}]), ("error", "patch")),
        (_patching(topologySpreadConstraints=[_SPREAD | {"whenUnsatisfiable": "ScheduleAnyway"}]), None),
        (_patching(affinity={"podAffinity": None}), ("error", "patch")),
        (_patching(resourceClaims=[{"name": "a", "resourceClaimName": "a"}]), ("warning", "patch-risk")),
    ],
)
def test_the_keys_that_imports_use_are_checked(files, changed, problem):
    files.write("jobs/dev/train/job.yaml", dump(builders.job(**changed)))
    assert [(it.severity, it.code) for it in files.problems()] == ([problem] if problem else [])
