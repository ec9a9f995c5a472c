"""Where a pool's nodes come from, one source to a module. `base.Provisioner` is their protocol."""

from typing import TYPE_CHECKING

from trainstack.provisioners.base import Provisioner
from trainstack.provisioners.compute_class import ComputeClass
from trainstack.provisioners.existing import Existing
from trainstack.provisioners.karpenter import Karpenter
from trainstack.spec.fields import one_of

# Those that a pool can name. `Simulated` stands in for each of them on the embedded cluster.
PROVISIONERS: tuple[type[Provisioner], ...] = (Karpenter, ComputeClass, Existing)

if TYPE_CHECKING:
    AnyProvisioner = Provisioner
else:
    AnyProvisioner = one_of(PROVISIONERS)
