"""Accelerators and the fabrics between them, one to a module. `base` has their protocols."""

from trainstack.accelerators.base import Accelerator, Device, Fabric
from trainstack.accelerators.efa import Efa
from trainstack.accelerators.neuron import Neuron
from trainstack.accelerators.nvidia import Nvidia

ACCELERATORS: tuple[Accelerator, ...] = (Nvidia(), Neuron())
FABRICS: tuple[Fabric, ...] = (Efa(),)

# What `accelerators` means on a machine that names no vendor.
USUAL_ACCELERATOR = ACCELERATORS[0]
# In the order in which the reference lists them.
PLUGINS: tuple[Device, ...] = (USUAL_ACCELERATOR, *FABRICS, *ACCELERATORS[1:])


def accelerator_named(name: str) -> Accelerator:
    return {accelerator.name: accelerator for accelerator in ACCELERATORS}[name]
