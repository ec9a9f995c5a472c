"""What release 0.1.0 let a program import. Add names freely; never take one away."""

import inspect
from importlib import import_module

import pytest
from pydantic import TypeAdapter

from trainstack import components
from trainstack.spec import volumes

RELEASED = {
    "spec.jobs": (
        "Capability TensorBoard Job Batch Axolotl PyTorch Launcher Mpi NcclTest ReadOrder Benchmark "
        "StorageBenchmark KINDS "
    ),
    "spec.volumes": (
        "FileSystemId Bucket HostPathType HostPath Claim GcsFuse Fsx Efs S3 Filestore Nfs Scratch Volume "
    ),
    "spec.pools": ("Zone MachineSpec Karpenter ComputeClass Existing Taint Overhead Pool "),
    "spec.environment": (
        "RoleArn Namespace Cluster Priority Secret ServiceAccount Quota Queue Plugin Operator Policy PluginName "
        "OperatorName Environment "
    ),
    "spec.containers": (
        "SecretRef FieldRef EnvValue Env Mount Mounts CpuRange SizeRange CpuAmount SizeAmount Step RunAs "
        "Toleration Preference MatchExpression "
    ),
    "components": (
        "AxolotlJob BatchJob EfaDevicePlugin MpiJob NcclTestJob NeuronDevicePlugin NodePool NvidiaDevicePlugin "
        "Operator PyTorchJob Queue QueuePools StorageBenchmarkJob TrainingPriority TrainingStack Volume "
        "current_site current_stack "
    ),
}
SIGNATURES = {
    **{
        f"{kind}Job": "name spec site files opts"
        for kind in ("Axolotl", "Batch", "Mpi", "NcclTest", "PyTorch", "StorageBenchmark")
    },
    **{f"{kind}DevicePlugin": "name pool site opts" for kind in ("Efa", "Neuron", "Nvidia")},
    "NodePool": "name spec site occupied opts",
    "Operator": "name spec site directory opts",
    "Queue": "name spec site runs opts",
    "QueuePools": "name site opts",
    "TrainingPriority": "name spec site opts",
    "TrainingStack": "name stack opts",
    "Volume": "name spec site opts",
    "current_site": "environment",
    "current_stack": "directory",
}


@pytest.mark.parametrize("module", RELEASED)
def test_its_names_are_still_there(module):
    assert set(RELEASED[module].split()) <= set(dir(import_module(f"trainstack.{module}")))


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_component_takes_its_arguments_in_their_order(name):
    released, parameters = SIGNATURES[name].split(), inspect.signature(getattr(components, name)).parameters
    assert list(parameters)[: len(released)] == released
    assert all(each.default is not each.empty for each in list(parameters.values())[len(released) :])


def test_volume_is_still_the_union_of_the_kinds():
    assert TypeAdapter(volumes.Volume).validate_python({"kind": "claim", "size": "1Gi"}) == volumes.Claim(size="1Gi")
