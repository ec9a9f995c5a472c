"""The import of each workload. It is apart from `trainstack.workloads`, which every command has to load."""

from trainstack.importer.workloads.base import Importer
from trainstack.importer.workloads.job import JobImporter
from trainstack.importer.workloads.mpi_job import MpiJobImporter
from trainstack.importer.workloads.pytorch_job import PyTorchJobImporter

IMPORTERS: tuple[Importer, ...] = (JobImporter(), PyTorchJobImporter(), MpiJobImporter())

IMPORTER_OF_KIND = {importer.workload.kind: importer for importer in IMPORTERS}
