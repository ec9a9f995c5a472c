"""The launchers that preflight knows, with their flags and what each does when one is missing.

From torch/distributed/run.py, accelerate/commands/launch.py, deepspeed/launcher/runner.py and nccl-tests' common.cu,
and the manuals of mpirun and horovodrun. Flags are without their dashes, and with hyphens for underscores.
"""

from typing import Literal, NamedTuple

Flags = tuple[str, ...]  # the spellings of one option; advice uses the first

# Open MPI's options that take one value, but for those that name hosts.
MPIRUN_VALUED = """np n c N npernode npersocket map-by bind-to rank-by wdir wd x output-filename output prefix path
timeout display cpus-per-proc cpus-per-rank cpu-set cpu-list stdin tune"""


class Tool(NamedTuple):
    name: str
    programs: str  # a pattern for its executables and Python modules
    switches: str  # a pattern for the flags that take no value
    # The ranks that it starts when no flag says: one in each pod, one for each device or slot of each pod, or as
    # many in all pods together as one has devices.
    default_ranks: Literal["one", "devices", "devices-in-all"] = "devices"
    nodes: Flags = ()
    ranks_per_node: Flags = ()
    ranks: Flags = ()  # in all pods together
    devices_per_rank: tuple[Flags, ...] = ()  # multiplied
    node_rank: Flags = ()
    lead: Flags = ()
    hosts: Flags = ()
    hostfile: Flags = ()
    config: Flags = ()  # a YAML file with defaults for its flags
    remote: bool = False  # run once, it starts the ranks on the other hosts
    other_defaults: str = ""  # a pattern for text that shows that it may get its settings in another way
    separator: str = "-"  # within a flag's name

    def flag(self, name: str) -> str:
        return f"--{name.replace('-', self.separator)}"


TORCHRUN = Tool(
    "torchrun",
    r"torchrun|torch\.distributed\.(?:run|launch)",
    r"standalone|m|module|no-python|run-path|use-env|virtual-local-rank",
    default_ranks="one",
    nodes=("nnodes",),
    ranks_per_node=("nproc-per-node",),
    node_rank=("node-rank",),
    lead=("master-addr", "rdzv-endpoint"),
    other_defaults="PET_",
)
ACCELERATE = Tool(
    "accelerate",
    r"accelerate(?:-launch|\.commands\.(?:launch|accelerate_cli))?",
    r"q|quiet|cpu|multi-gpu|tpu|ipex|enable-cpu-affinity|(dynamo-|fp8-)?use-.*|same-network|m|module|no-python|debug"
    r"|downcast-bf16",
    default_ranks="devices-in-all",
    nodes=("num-machines",),
    ranks=("num-processes",),
    node_rank=("machine-rank",),
    lead=("main-process-ip",),
    hostfile=("deepspeed-hostfile", "mpirun-hostfile"),
    config=("config-file",),
    other_defaults=r"default_config|accelerate config",
    separator="_",
)
DEEPSPEED = Tool(
    "deepspeed",
    r"deepspeed(?:\.launcher\.runner)?",
    r"module|no-.*|force-multi|save-pid|elastic-training|bind-cores-to-rank|q|quiet",
    nodes=("num-nodes",),
    ranks_per_node=("num-gpus", "num-accelerators"),
    node_rank=("node-rank",),
    lead=("master-addr",),
    hostfile=("hostfile", "H"),
    remote=True,
    other_defaults="/job/hostfile",  # where it looks by default
    separator="_",
)
MPIRUN = Tool(
    "mpirun",
    r"mpirun|mpiexec",
    rf"(?!({'|'.join(MPIRUN_VALUED.split())}|H|hosts?|hostfile|machinefile|f|ppn)$).*",
    ranks_per_node=("N", "npernode", "ppn"),
    ranks=("np", "n", "c"),
    hosts=("H", "host", "hosts"),
    hostfile=("hostfile", "machinefile", "f"),
    remote=True,
)
HOROVODRUN = Tool(
    "horovodrun",
    r"horovodrun",
    r"verbose|gloo|mpi|jsrun|tcp|autotune|disable-cache|no-.*|hierarchical-.*|timeline-mark-cycles|stall-check"
    r"|mpi-threads-disable|log-with(out)?-timestamp",
    ranks=("np", "num-proc"),
    hosts=("H", "hosts"),
    hostfile=("hostfile", "host-discovery-script"),
    config=("config-file",),
    remote=True,
)
# It starts no program. It is one rank, which takes that many GPUs from those of its node.
NCCL_TESTS = Tool(
    "nccl-tests",
    r"(?:all_reduce|all_gather|alltoall|broadcast|reduce|reduce_scatter|gather|scatter|sendrecv|hypercube)_perf(?:_mpi)?",
    r"h|help",
    default_ranks="one",
    devices_per_rank=(("g", "ngpus"), ("t", "nthreads")),
    other_defaults="NCCL_TESTS_DEVICE",
)
TOOLS = (TORCHRUN, ACCELERATE, DEEPSPEED, MPIRUN, HOROVODRUN, NCCL_TESTS)
