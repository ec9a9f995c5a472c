"""The Kubernetes kinds that a run becomes, one to a module. `base.Workload` is their protocol."""

from trainstack.workloads.base import Workload
from trainstack.workloads.job import KubernetesJob
from trainstack.workloads.mpi_job import MpiJob
from trainstack.workloads.pytorch_job import PyTorchJob

WORKLOADS: tuple[type[Workload], ...] = (KubernetesJob, PyTorchJob, MpiJob)

WORKLOAD_OF_KIND = {workload.kind: workload for workload in WORKLOADS}
