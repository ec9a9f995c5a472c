"""The words of other tools that people reach for: what to write here instead, and how its meaning differs."""

import re
from collections.abc import Collection

from trainstack.messages.problems import nearest, plain

_SHELL = 'write command: [bash, -c, "..."], because commands do not run in a shell'
_OF_THE_POOL = "belongs to the job's pool, in trainstack:pools"

# Each entry: the other tools' words, a key that shows that the advice suits this place, and the advice.
_KEYS = (
    # A job's size.
    (
        "parallelism",
        "matrix",
        "nodes is the number of pods, which start together as one run; for independent tasks use matrix, "
        "or completions in a batch job",
    ),
    ("replicas workers", "matrix", "write nodes, which counts every pod that trains, the first one included"),
    ("num_nodes nnodes", "matrix", "write nodes, which counts pods; small ones may share a machine"),
    ("ntasks np world_size", "processes", "the total is derived: it is nodes times processes"),
    (
        "nprocPerNode numProcPerNode slotsPerWorker ntasks-per-node",
        "processes",
        "write processes, or leave it out for one process per GPU",
    ),
    ("minReplicas maxReplicas elasticPolicy", "minNodes", "write minNodes for the fewest pods, and nodes for the most"),
    ("array sweep", "matrix", "write matrix: {NAME: [values]}, which makes one run for each value"),
    # Resources.
    (
        "gpu gpus gres gpus-per-node num_gpus nvidia.com/gpu",
        "command",
        "write accelerators, a count for each pod; the pool determines their model",
    ),
    ("gpu gpus", "accelerators", "write accelerators, a count"),
    ("tpu google.com/tpu", "accelerators", "use a pool of TPU machines, whose chips the job then gets"),
    ("cpus cpus-per-task", "command", "write cpu, which is for a whole pod"),
    ("mem mem-per-cpu mem-per-gpu", "command", "write memory, which is for a whole pod and needs a unit: 64Gi"),
    (
        "resources resourcesPerNode limits requests",
        "command",
        "write accelerators, cpu and memory as keys of their own, each for one pod; the pool determines the hardware",
    ),
    ("shm_size shm", "sharedMemory", "write sharedMemory, or leave it out: /dev/shm may use the pod's memory"),
    ("disk disk_size", "ephemeralStorage", f"write ephemeralStorage for a pod's share; the disk {_OF_THE_POOL}"),
    # What runs.
    ("commands cmd entrypoint script", "command", _SHELL),
    ("repo repos git", "source", "write source: {git: URL}, and run `trainstack pin`"),
    ("initContainers", "init", "write init, whose steps inherit the job's image, variables and mounts"),
    ("containers", "sidecars", "write image and command for the main container, and sidecars for the others"),
    ("image_id", "command", "write image, which names a container image and not a machine image"),
    (
        "workdir",
        "workingDir",
        "write source for a git commit; files beside job.yaml appear at /job. "
        "workingDir only sets the directory in which the command starts",
    ),
    ("chdir cwd", "workingDir", "write workingDir, a path in the container"),
    ("envs environment export", "env", "write env: {NAME: value}; nothing is taken from your own shell"),
    ("secrets envFrom", "env", "write env: {NAME: {secret: SECRET, key: KEY}}, and add it to trainstack:secrets"),
    ("volumes volumeMounts", "mounts", "write mounts: {/path: NAME}, and declare the volume in trainstack:volumes"),
    (
        "file_mounts",
        "mounts",
        "write mounts for a bucket or volume of trainstack:volumes; files beside job.yaml appear at /job",
    ),
    ("name job-name", "original", "remove it: a job is named after its folder"),
    ("namespace", "original", "remove it: all jobs run in trainstack:cluster.namespace"),
    ("type", "original", "remove it: kind says what runs"),
    # Where and when.
    ("nodeSelector affinity constraint nodelist", "require", "pool chooses the nodes, and require narrows them"),
    ("partition fleets", "require", "write pool for the hardware, and queue for a team's share of it"),
    (
        "machine instance_type zone use_spot spot spot_policy",
        "require",
        f"this {_OF_THE_POOL}: machine, zone or capacity",
    ),
    ("cloud infra backends region regions", "require", "a stack has one cluster, which trainstack:cluster names"),
    (
        "exclusive",
        "onePerNode",
        "leave out accelerators to take all of a node's; onePerNode only keeps this job's own pods apart",
    ),
    ("priorityClassName qos", "priority", "write priority, which names an entry of trainstack:priorities"),
    ("account queueName", "queue", "write queue, which names an entry of trainstack:queues"),
    ("dependency depends_on", "after", "write after: [JOB], which waits for that job to succeed"),
    (
        "backoffLimit maxRestarts retry requeue job_recovery",
        "retries",
        "write retries, which counts restarts of the whole job rather than failed pods",
    ),
    (
        "activeDeadlineSeconds time timeout max_duration",
        "deadline",
        "write deadline with a unit, such as 90m; a bare number is seconds, and retries count towards it",
    ),
    ("ttlSecondsAfterFinished", "keep", "write keep, in seconds or with a unit"),
    ("runPolicy", "retries", "write retries, deadline and keep as keys of their own"),
    ("imagePullSecrets", "pullSecrets", "write pullSecrets, a list of names from trainstack:secrets"),
    ("securityContext user", "runAs", "write runAs, privileged and capabilities as keys of their own"),
    # Pools.
    ("instanceType instanceTypes machineType", "machine", "write machine, which is one type for each pool"),
    ("replicas num_nodes count size maxSize maxNodes", "machine", "write nodes, the most that the pool may have"),
    ("minSize minNodes desiredCapacity", "machine", "remove it: a pool has only nodes, the most that it may have"),
    ("spot use_spot spot_policy capacityType preemptible", "capacity", "write capacity: spot"),
    ("gpu gpus accelerators", "machine", "remove it: machine determines the accelerators"),
    ("nodeSelector selector", "provisioner", "write provisioner: {kind: existing, selector: {LABEL: value}}"),
)
_ADVICE = [({*map(plain, words.split())}, beside, advice) for words, beside, advice in _KEYS]

_SHARING = "name the file that stacks share in trainstack:base"
_SECTIONS = {
    **dict.fromkeys(("extends", "inherit", "inherits", "include", "import", "defaults"), _SHARING),
    **{key: f"move it into trainstack:cluster, as {key}" for key in ("platform", "context", "namespace", "region")},
    "jobs": "each job is a folder, jobs/STACK/NAME, with a job.yaml",
}


def for_key(key: str, known: Collection[str]) -> str | None:
    """Advice for an unknown key that stands among the `known` ones."""
    word = plain(key)
    return next((advice for words, beside, advice in _ADVICE if word in words and beside in known), None)


def for_value(key: str | int, value: object) -> str | None:
    """Advice for text given to one of our numbers, whose name means something else in SkyPilot."""
    if key == "run" and re.search("[A-Za-z]", str(value)):
        return f"run is a counter that you raise to train again; to set the command, {_SHELL}"
    if key == "accelerators" and re.search("[A-Za-z][0-9]", str(value)):
        return "write only the count; the pool's machine determines the model"
    return None


def for_section(name: str, known: Collection[str]) -> str | None:
    """Advice for an unknown `trainstack:` key."""
    match = nearest(name, known)
    return f"did you mean trainstack:{match}?" if match else _SECTIONS.get(name)


def for_machine(name: str, known: Collection[str]) -> str:
    """Advice for an unknown machine. Another family is other hardware, however alike the names are."""

    def family(machine: str) -> str:
        return re.split("[-._ ]", machine.lower().removeprefix("ml."))[0]

    describe = "describe it under trainstack:machines"
    if re.match(r"ct[0-9]|v[0-9]+[a-z]*-[0-9]|.*tpu", name.lower()):
        return f"name a host's machine type, such as ct6e-standard-4t, and the slice's shape as topology; or {describe}"
    related = [each for each in known if family(each) == family(name) or plain(each) == plain(name)]
    match = nearest(re.sub("xl$", "xlarge", name), related)
    return f"did you mean {match}? If not, {describe}" if match else describe
