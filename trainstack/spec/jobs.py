"""The public import path of the jobs' models, which are defined in `trainstack.recipes`."""

from trainstack.recipes import KINDS as KINDS
from trainstack.recipes.axolotl import Axolotl as Axolotl
from trainstack.recipes.batch import Batch as Batch
from trainstack.recipes.mpi import Mpi as Mpi
from trainstack.recipes.nccl_test import NcclTest as NcclTest
from trainstack.recipes.open_mpi import Launcher as Launcher
from trainstack.recipes.pytorch import PyTorch as PyTorch
from trainstack.recipes.storage_benchmark import Benchmark as Benchmark
from trainstack.recipes.storage_benchmark import ReadOrder as ReadOrder
from trainstack.recipes.storage_benchmark import StorageBenchmark as StorageBenchmark
from trainstack.spec.job_file import Capability as Capability
from trainstack.spec.job_file import Job as Job
from trainstack.spec.job_file import TensorBoard as TensorBoard
