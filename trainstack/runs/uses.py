"""What runs rely on and what a stack owns, in the form that is stored to tell later whether it has changed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, cast

from trainstack.plan.identity import digest
from trainstack.plan.references import Section, entries
from trainstack.plan.site import Site
from trainstack.plan.topology import levels
from trainstack.spec.inputs import filled, inputs_in, value_of

if TYPE_CHECKING:
    from trainstack.runs.record import Record


def fingerprint(site: Site, section: Section, name: str) -> str | None:
    """A hash of what must not change about an entry while a run relies on it; None if the entry is gone."""
    entry = entries(site.environment, section).get(name)
    if entry is None:
        return None
    if section == "pools" and (pool := site.pools.get(name)):
        # Kueue would never again admit a run that was submitted for another flavor, and would evict one whose nodes
        # it asks for a second time in vain.
        further: list[object] = [*levels(pool), *(["queued"] if pool.spec.queued_provisioning else [])]
        # Each only where it is used, so that a pool without them keeps the hash that earlier releases stored.
        further += [pool.arrangement] if pool.arrangement else []
        if pool.preexisting:
            return digest([pool.selector, *further] if further else pool.selector, 4)
        # A pod that is restarted must still find a node.
        taints = sorted(f"{taint.key}={taint.value}:{taint.effect}" for taint in pool.taints)
        return digest([pool.selector, pool.machine.name, pool.spec.zone, bool(pool.efa), taints, *further], 4)
    if section == "volumes":
        return digest(site.environment.volumes[name].claim(name), 4)
    # Marking an entry as existing deletes the object that the stack had made for it.
    return digest(getattr(entry, "existing", None), 4)


def changed_uses(uses: dict[str, str], site: Site) -> Iterator[tuple[Section, str]]:
    """Of the entries that a run relies on, those that are gone or have another fingerprint now."""
    for key, was in uses.items():
        section, name = cast(tuple[Section, str], key.split("/"))
        if fingerprint(site, section, name) != was:
            yield section, name


def outgrown(record: "Record", site: Site) -> str | None:
    """How a submitted run is larger than its pool is now, if it is."""
    pool = site.pools.get(record.pool)
    if not pool or record.accelerators <= (most := pool.open_nodes * pool.allocatable.get(pool.accelerator or "", 0)):
        return None
    left = " outside its `exclude`" if pool.open_nodes < pool.spec.nodes else ""
    return f"needs {record.accelerators} accelerators, and pool {pool.name} now has {most}{left}"


class ClaimFingerprint(NamedTuple):
    volume: str
    fingerprint: str  # of what Kubernetes will not let change; empty while an input's value is not known
    secret: bool  # a secret went into it, which could be guessed from it


def claim_fingerprints(site: Site) -> dict[str, ClaimFingerprint]:
    """Of the claims that the stack makes. A value gives the same one whether it is written out or an input."""
    found = {}
    for name, volume in site.environment.volumes.items():
        if volume.creates_claim(name):
            withheld = {each.origin: value_of(each) for _, each in inputs_in(volume)}
            known = None not in withheld.values()
            fixed = digest([volume.kind, filled(volume, withheld).immutable_keys()], 4) if known else ""
            found[f"PersistentVolumeClaim/{volume.claim(name)}"] = ClaimFingerprint(
                name, fixed, known and bool(withheld)
            )
    return found


def owned_objects(site: Site) -> dict[str, str]:
    """The stack's named objects in its namespace. A claim has its fingerprint, if anyone may see that."""
    environment = site.environment
    owned = {f"Secret/{name}": "" for name, entry in environment.secrets.items() if not entry.existing}
    owned |= {
        f"ServiceAccount/{name}": "" for name, entry in environment.service_accounts.items() if not entry.existing
    }
    owned |= {f"LocalQueue/{name}": "" for name, entry in environment.queues.items() if not entry.existing}
    owned |= {key: "" if claim.secret else claim.fingerprint for key, claim in claim_fingerprints(site).items()}
    if environment.cluster.namespace.disposable:
        owned[f"Namespace/{site.namespace}"] = ""
    return owned


def disposable_objects(site: Site) -> dict[str, str]:
    """What holds data and yet is deleted when the stack stops declaring it, each with the entry that declares it."""
    found = {
        f"PersistentVolumeClaim/{volume.claim(name)}": name
        for name, volume in site.environment.volumes.items()
        if volume.is_disposable(name)
    }
    namespace = site.environment.cluster.namespace
    return found | ({f"Namespace/{namespace.name}": ""} if namespace.disposable and not namespace.existing else {})
