"""Whether a job's variables agree with its pods' devices and network."""

from trainstack.checks.finding import Findings, removal
from trainstack.plan.jobs import uses_rdma
from trainstack.plan.run import Run
from trainstack.plan.site import Site
from trainstack.spec.patch import on_host_network
from trainstack.spec.written import written_env

_FURTHER_NETWORKS = ("k8s.v1.cni.cncf.io/networks", "networking.gke.io/interfaces")


def fabric(run: Run, site: Site) -> Findings:
    for path, name, value in written_env(run.spec):
        # A sweep over transports is a comparison, and means what it says.
        if path[0] == "env" and (why := contradiction(run, name, value)):
            yield removal("fabric-env", path, why)


def contradiction(run: Run, name: str, value: str) -> str | None:
    """Why a variable works against the pod's devices or network, if it does."""
    spec = run.spec
    if "$" in value:
        return None
    match name:
        case "NCCL_IB_DISABLE" if value == "1" and run.spans_nodes and uses_rdma(spec):
            return "keeps NCCL from using the pod's RDMA devices"
        case "NCCL_SOCKET_IFNAME" | "GLOO_SOCKET_IFNAME" if run.spans_nodes and value.lstrip("=") == "lo":
            return "is the loopback interface, which reaches no other node"
        case "NCCL_SOCKET_IFNAME" | "GLOO_SOCKET_IFNAME" if run.peers > 1 and not _selects_eth0(value):
            if not on_host_network(spec) and not any(key in spec.pod_annotations for key in _FURTHER_NETWORKS):
                return f"{value} leaves out eth0, which is a pod's only way to its peers"
    return next(filter(None, (each.contradiction(run, name, value) for each in run.primary.pool.machine.devices)), None)


def _selects_eth0(pattern: str) -> bool:
    """NCCL's syntax: prefixes, after ^ to exclude them and = for whole names."""
    names = pattern.lstrip("^=").split(",")
    matched = "eth0" in names if "=" in pattern[:2] else any(name and "eth0".startswith(name) for name in names)
    return not pattern or matched != pattern.startswith("^")
