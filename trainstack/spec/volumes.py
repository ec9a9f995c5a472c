"""The public import path of the volumes' models, which are defined in `trainstack.volumes`."""

from trainstack.volumes import AnyVolume
from trainstack.volumes.base import Bucket as Bucket
from trainstack.volumes.base import FileSystemId as FileSystemId
from trainstack.volumes.claim import Claim as Claim
from trainstack.volumes.efs import Efs as Efs
from trainstack.volumes.filestore import Filestore as Filestore
from trainstack.volumes.fsx import Fsx as Fsx
from trainstack.volumes.gcsfuse import GcsFuse as GcsFuse
from trainstack.volumes.host_path import HostPath as HostPath
from trainstack.volumes.host_path import HostPathType as HostPathType
from trainstack.volumes.nfs import Nfs as Nfs
from trainstack.volumes.s3 import S3 as S3
from trainstack.volumes.scratch import Scratch as Scratch

Volume = AnyVolume
