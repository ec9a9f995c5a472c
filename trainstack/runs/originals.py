"""The objects that jobs were imported from. A job's first run must not train beside its original."""

from collections.abc import Iterable

from trainstack.cluster.client import Kube, Ref, Rejected
from trainstack.plan.site import Site
from trainstack.runs.progress import has_ended
from trainstack.spec.stack import JobFolder
from trainstack.workloads import WORKLOADS


def active_originals(kube: Kube, site: Site, jobs: Iterable[JobFolder]) -> frozenset[str]:
    """The names of those jobs whose original is in the cluster and has not ended."""
    versions = {workload.kind: workload.api_version for workload in WORKLOADS}

    def is_active(job: JobFolder) -> bool:
        original = job.spec.original
        assert original is not None
        namespace = original.namespace or site.namespace
        try:
            found = kube.get(Ref(versions[original.kind], original.kind, namespace, original.name))
        except Rejected as error:
            # One in a namespace that the user cannot read has none of this stack's claims.
            if error.status == 403 and namespace != site.namespace:
                return False
            raise
        return found is not None and not has_ended(found)

    imported = [job for job in jobs if job.spec.original and job.spec.original.kind in versions]
    return frozenset(job.name for job, active in zip(imported, kube.each(is_active, imported), strict=True) if active)
