"""What looks like a mistake and is none gets no problem at all."""

import pytest

from tests.builders import ROOT
from tests.checks.stacks import (
    AXOLOTL,
    GKE,
    MEETING,
    MPI,
    OUTPUT,
    TORCH,
    TWO_MOUNTS,
    V100,
    Case,
    box,
    karpenter,
    launcher_shell,
    one_file_system,
    pod,
    pool,
    rdma,
    volume,
    worker_context,
)
from trainstack.checks.preflight import preflight
from trainstack.hardware.labels import HOSTNAME, ZONE
from trainstack.plan.stack import plan_stack
from trainstack.spec.load import load_stack

TWO_QUEUES = {"a": {"quota": {"gpu": {"nodes": 1}}, "borrow": True}, "b": {"quota": {"gpu": {"nodes": 3}}}}
ONCE = volume(kind="claim", size="1Gi")
CONFINED = {"name": "launcher", "securityContext": {"capabilities": {"drop": ["ALL"]}}}
STRICT = {"requireDigest": True, "allowPrivileged": False, "allowHostNetwork": False, "allowHostPath": False}


def shell(script, **keys):
    return Case(TORCH | {"command": ["bash", "-c", script]} | keys)


VALID = {
    "exactly a node": Case({"cpu": 8, "memory": "32Gi"}, box()),
    "an init step does not add to the main container": Case({"cpu": 8, "init": [{"name": "a", "cpu": 8}]}, box()),
    "pods share a node": Case({"nodes": 8, "accelerators": 4}),
    "the launcher has a spare node": Case(MPI | {"cpu": 8}, box(3)),
    "borrowed quota": Case({"nodes": 4, "queue": "a"}, {"queues": TWO_QUEUES}),
    "a queue's whole quota, and a launcher": Case(MPI | {"nodes": 3, "queue": "b"}, {"queues": TWO_QUEUES}),
    "an existing queue": Case({"nodes": 4, "queue": "a"}, {"queues": {"a": {"existing": True}}}),
    "queued runs": Case({"nodes": 3, "queue": "b", "matrix": {"A": [1, 2, 3]}}, {"queues": TWO_QUEUES}),
    "ordered runs": Case({"nodes": 4, "after": "b"}, others={"a": {"nodes": 4}, "b": {"after": "a"}}),
    "one of two runs always gets all its pods": Case({"nodes": 3}, others={"a": {"nodes": 2}}),
    "single pods only wait": Case({"matrix": {"A": list(range(20))}}),
    "a label that Karpenter knows": Case({"require": {"karpenter.k8s.aws/instance-gpu-name": "a100"}}),
    "one Neuron device": Case({"accelerators": 1}, pool(machine="trn1.32xlarge")),
    "some Neuron devices, with their scheduler": Case(
        {"accelerators": 4, "ignore": ["patch-risk"], **pod(schedulerName="my-scheduler")},
        pool(machine="trn1.32xlarge"),
    ),
    "one file system twice": Case(TWO_MOUNTS, one_file_system(readOnly=True)),
    "one file system in two ways, in two jobs": Case(
        {"mounts": {"/a": "a"}}, one_file_system(options=["noatime"]), others={"b": {"mounts": {"/b": "b"}}}
    ),
    "what GKE allows beside a compute class": Case(
        {"require": {ZONE: "us-central1-a"}, "prefer": {"cloud.google.com/gke-spot": "true"}}, GKE
    ),
    "a whole A3 on demand": Case({}, GKE | {"pools": {"gpu": GKE["pools"]["gpu"] | {"machine": "a3-highgpu-8g"}}}),
    "nodes by name": Case({"nodes": 2, "require": {HOSTNAME: ["a", "b"]}}, box(3)),
    "the job picks the zone": Case({"nodes": 2, "require": {ZONE: "us-east-1c"}}, pool(zone=None)),
    "one subnet is one zone": Case({"nodes": 2}, pool(zone=None, provisioner=karpenter(subnets=["subnet-0a"]))),
    "a local zone": Case({}, pool(zone="us-east-1-atl-2a")),
    "one node needs no zone": Case({}, pool(zone=None)),
    "the longest names": Case(MPI, name="a" * 45, others={"b" * 54: {}}),
    "a shell's own syntax": shell("echo $(hostname) $((A + 1)) $HOME $$(LITERAL); torchrun $ARGS a.py"),
    "the operator's variables": shell("torchrun --nnodes=$(PET_NNODES) --master_port $(MASTER_PORT) a.py"),
    "a launcher is only mentioned": shell("pip install deepspeed --num_gpus 99; echo torchrun --nnodes 9"),
    "the script's own options": shell("torchrun a.py --nnodes 9 --nproc_per_node 99"),
    "a program with a launcher's name": Case(MPI | {"command": ["python", "/opt/deepspeed", "--x"]}),
    "a launcher's name in a list": shell("PACKAGES=(\ndeepspeed\n)\npython a.py"),
    "one branch is right": shell("if x; then torchrun --standalone a.py; else torchrun --nnodes=2 a.py; fi"),
    "a variable that the script changes": shell("N=2; torchrun --nnodes=$N a.py", env={"N": "9"}),
    "each pod has its own line": shell(
        "if x; then torchrun --node_rank=0 --master_addr=localhost a.py; else torchrun --node_rank=1 a.py; fi"
    ),
    "a variable that is set under a condition": shell("if x; then\n  N=9\nfi\ntorchrun --nnodes=$N a.py"),
    "comments": shell("# /job/old.sh took $(STEPS)\ntorchrun a.py"),
    "a rendezvous in etcd": shell("torchrun --rdzv_backend=etcd --rdzv_endpoint=etcd-0.etcd:2379 a.py"),
    "a Job that finds its peers": shell(
        "torchrun --nnodes=2 --nproc_per_node=8 --node_rank=$TRAINSTACK_INDEX --master_addr=$TRAINSTACK_LEAD a.py",
        kind="batch",
    ),
    "pods that each have their own work": Case(
        {"nodes": 2, "completions": 50, "command": "torchrun --standalone --nproc_per_node=8 a.py"}, pool(zone=None)
    ),
    "mpirun starts torchrun on each worker": Case(
        launcher_shell(
            "mpirun -N 1 bash -c 'torchrun --nnodes 2 --nproc_per_node 8 --node_rank $OMPI_COMM_WORLD_RANK"
            " --master_addr $TRAINSTACK_LEAD a.py'"
        )
    ),
    "accelerate is told all": shell(f"accelerate launch --num_machines 2 --num_processes 16 {MEETING} a.py"),
    "accelerate on one node": shell("accelerate launch a.py", nodes=1),
    "accelerate's config is in the image": shell("accelerate launch --config_file /opt/a.yaml a.py"),
    "accelerate's config is written first": shell("envsubst < /a > ~/default_config.yaml; accelerate launch a.py"),
    "a package and an environment with a launcher's name": shell(
        "uv run --with deepspeed python a.py; conda run -n deepspeed python a.py; python -c 'import deepspeed'"
    ),
    "a flag with a launcher's name": shell("torchrun a.py --deepspeed ds.json"),
    "a count that a command prints": shell("torchrun --nproc_per_node $(nvidia-smi -L | wc -l) a.py"),
    "auto counts GPUs": shell("torchrun --nproc_per_node auto a.py"),
    "auto counts the cores of a whole node": Case(
        TORCH | {"cpu": 7, "command": "torchrun --nproc_per_node auto a.py"}, box(2, accelerators=0)
    ),
    "deepspeed on one node": shell("deepspeed a.py", nodes=1),
    "deepspeed with the operator's hosts": Case(launcher_shell("deepspeed -H /etc/mpi/hostfile a.py", ownSsh=True)),
    "nccl-tests with one rank for each node": Case({"kind": "nccl-test", "command": None, "processes": 1}),
    "the same by mpirun's flags": Case(launcher_shell("mpirun -np 2 -N 1 all_reduce_perf -g 8")),
    "options in their own words": Case(MPI | {"launcher": {"options": ["--mca", "a", "-p 22", "--report-uri", "f"]}}),
    "ssh's options as one value": Case(MPI | {"launcher": {"command": "mpirun -mca plm_rsh_args '-p 22' a"}}),
    "code copied to a shared volume": Case(launcher_shell("cp -r /a /out/a; cd /out/a; mpirun python a.py", **OUTPUT)),
    "code copied to each worker": Case(launcher_shell("cp /a.py /tmp/a.py; pdcp /tmp/a.py /tmp; mpirun /tmp/a.py")),
    "a file for mpirun itself": Case(launcher_shell("cp /etc/mpi/hostfile /tmp/h; mpirun --hostfile /tmp/h a")),
    "a variable that is passed on": Case(MPI | {"launcher": {"env": {"NCCL_DEBUG": "1"}, "options": "-x NCCL_DEBUG"}}),
    "a capability that sshd does not need": Case(worker_context(capabilities={"drop": ["NET_RAW"]})),
    "a user's sshd needs no capability": Case(worker_context(capabilities={"drop": ["ALL"]}) | {"runAs": 1000}),
    "the launcher runs no sshd": Case(
        MPI | {"patch": {"spec": {"mpiReplicaSpecs": {"Launcher": {"template": {"spec": {"containers": [CONFINED]}}}}}}}
    ),
    "root with an fsGroup": Case(MPI | {"runAs": {"user": 0, "fsGroup": 7}}),
    "RDMA": rdma(),
    "settings that an old GPU has": Case(AXOLOTL, V100, {"a.yaml": "flash_attention: false\nbf16: auto\n"}),
    "flags that are off": Case({"args": "--bf16 False --tf32=0 --fp8-format x"}, V100),
    "a CUDA image that uses no accelerator": Case(
        {"image": "nvidia/cuda:12.4.1", "accelerators": 0}, pool(machine="trn1.32xlarge")
    ),
    "a registry named after GPUs": Case({"image": "gpu.example.com/gpu-team/a:1"}, pool(machine="trn1.32xlarge")),
    "a library path that is extended": Case({"command": ["sh", "-c", "LD_LIBRARY_PATH=/a:$LD_LIBRARY_PATH a"]}, GKE),
    "seconds that are meant": Case({"deadline": "24s"}, others={"b": {"deadline": 3600}}),
    "a variable of the patch": Case(
        {"args": ["$(A)"], **pod(containers=[{"name": "main", "env": [{"name": "A", "value": "1"}]}])}
    ),
    "variables from elsewhere": Case(
        {"env": {"B": "$(A)"}, **pod(containers=[{"name": "main", "envFrom": [{"configMapRef": {"name": "a"}}]}])}
    ),
    "a script in the working directory": Case({"workingDir": "/job"}, folder={"train.py": ""}),
    "a mount below /job": Case({"mounts": {"/job/data": "shared"}, "args": ["/job/data/a"]}),
    "a shell behind a wrapper": Case({"command": ["tini", "--", "sh", "-c", 'exec "$@"', "sh", "a", "|"]}),
    "a range of nodes": Case(TORCH | {"command": "torchrun --nnodes=1:4 --nproc-per-node=gpu a.py", "minNodes": 1}),
    "one process drives all GPUs": Case({"kind": "pytorch", "processes": 1}),
    "ranks on NeuronCores": Case(
        TORCH | {"command": "torchrun --nproc_per_node=32 a.py"}, pool(machine="trn1.32xlarge")
    ),
    "oversubscribed on purpose": Case(MPI | {"launcher": {"command": "mpirun -np 64 --oversubscribe a"}}),
    "ranks without GPUs": Case(MPI | {"accelerators": 0, "processes": 64}),
    "paths that only look like the folder's": Case(
        {
            "command": [
                "sh",
                "-c",
                "[ -f /job/a ] || ls /data/job/b /job/$X /job/*.py /job/. /job/conf/ /job/c-$(hostname)",
            ]
        },
        folder={"conf/a.yaml": ""},
    ),
    "text that is no credential": Case(
        {"env": {"EOS_TOKEN": "<|end_of_text|>....", "HF_TOKEN": "/var/run/secrets/hf/token"}}
    ),
    "earlier and swept variables": Case({"matrix": {"LR": [1]}, "env": {"A": "$(LR)", "B": "$(A)/$(TRAINSTACK_RUN)"}}),
    "AWS's usual variables": Case({"nodes": 2, "env": {"FI_PROVIDER": "efa", "NCCL_SOCKET_IFNAME": "^docker,lo,veth"}}),
    "the node's interface": Case({"nodes": 2, "hostNetwork": True, "env": {"NCCL_SOCKET_IFNAME": "en"}}),
    "Axolotl's defaults, spelt out": Case(
        AXOLOTL, folder={"a.yaml": "strict: false\npretraining_dataset:\nx:\n  strict: true\n"}
    ),
    "a single-node claim on a single node": Case(OUTPUT | {"nodes": 2, "accelerators": 1}, box() | ONCE),
    "pods that are kept together": Case(OUTPUT | {"nodes": 2, "accelerators": 1, "together": HOSTNAME}, ONCE),
    "a host path as scratch": Case({"nodes": 2, "mounts": {"/s": "shared"}}, volume(kind="host-path", path="/s")),
    "spot with checkpoints": Case(OUTPUT, pool(capacity="spot")),
    "a bucket on the node's network": Case({"hostNetwork": True, "mounts": {"/d": "bucket"}}, GKE),
    "a harmless patch": Case(pod(hostAliases=[], containers=[{"name": "main", "tty": True}])),
    "a strict stack": Case(
        {"image": "ubuntu@sha256:" + "0" * 64, "capabilities": ["IPC_LOCK"], **pod(hostPID=False)},
        {"policy": STRICT | {"registries": ["docker.io/library"], "warningsAsErrors": True}},
    ),
    "the pool caps the cost": Case(
        {"matrix": {"A": list(range(9))}}, pool(price=10) | {"policy": {"maxHourlyCost": 40}}
    ),
}


@pytest.mark.parametrize("name", VALID)
def test_a_valid_stack_has_no_problem(files, name):
    assert VALID[name].write(files).problems() == []


@pytest.mark.parametrize("stack", ["dev", "staging", "prod"])
def test_the_shipped_stacks_have_no_warning(stack):
    plan = plan_stack(load_stack(ROOT, stack))
    assert plan.runs and preflight(plan) == []
