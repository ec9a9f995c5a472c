"""The kinds of storage in `trainstack:volumes`, one to a module. `base.Volume` is their protocol."""

from typing import TYPE_CHECKING

from trainstack.spec.fields import one_of
from trainstack.volumes.base import Volume
from trainstack.volumes.claim import Claim
from trainstack.volumes.efs import Efs
from trainstack.volumes.filestore import Filestore
from trainstack.volumes.fsx import Fsx
from trainstack.volumes.gcsfuse import GcsFuse
from trainstack.volumes.host_path import HostPath
from trainstack.volumes.nfs import Nfs
from trainstack.volumes.s3 import S3
from trainstack.volumes.scratch import Scratch

VOLUMES: tuple[type[Volume], ...] = (HostPath, Claim, GcsFuse, Fsx, Efs, S3, Filestore, Nfs, Scratch)

if TYPE_CHECKING:
    AnyVolume = Volume
else:
    AnyVolume = one_of(VOLUMES)
