"""A run is not named like the manifest's job, so its pods' host names differ from those that a command spells out."""

import re
from dataclasses import dataclass

from trainstack.importer.objects import at, templates
from trainstack.importer.sources import Bundle, Source
from trainstack.objects.manifest import Manifest

LEAD, RUN = "$(TRAINSTACK_LEAD)", "$(TRAINSTACK_RUN)"
# A host name is not part of a longer word, nor of a path.
START = r"(?:(?<=://)|(?<![-\w./]))"
END = r"(?:\.[-\w${}()]+\.svc(?:\.cluster\.local)?)?(?![-\w]|\.\w)"
_PINS = ("-index", "job-role", "replica-type")
_KUBEFLOW = "training.kubeflow.org/"


Rules = list[tuple[str, str]]  # patterns and their replacements


@dataclass(frozen=True)
class Addresses:
    rules: tuple[tuple[str, str], ...] = ()
    unsure: tuple[str, ...] = ()  # names of Services that are gone, but may be ordinary words too

    def renewed(self, text: str) -> str:
        for pattern, replacement in self.rules:
            text = re.sub(pattern, replacement, text)
        return text


def first_pod_labels(job: Manifest, role: str) -> dict[str, str]:
    """The labels of a role's first pod, including those that its controller adds."""
    name = at(job, ("metadata", "name")) or ""
    own = at(job, (*templates(job)[role], "metadata", "labels"))
    if job["kind"] == "Job":
        added = {"job-name": name, "batch.kubernetes.io/job-name": name}
        return {**own, **added, "batch.kubernetes.io/job-completion-index": "0"}
    job_role = role.lower() if job["kind"] == "MPIJob" else "master"
    added = {"job-name": name, "replica-type": role.lower(), "job-role": job_role, "replica-index": "0"}
    return {**own, **{_KUBEFLOW + key: value for key, value in added.items()}}


def addresses_of(job: Source, bundle: Bundle, rules: Rules | None) -> Addresses:
    """Adds the Services that came with the job to `rules`, which are its workload's for the pods' own names."""
    if rules is None:
        return Addresses()
    body, roles = job.body, templates(job.body)
    subdomain = at(body, (*roles.get("pod", ()), "spec", "subdomain"))
    labels = first_pod_labels(body, next((role for role in ("pod", "Master", "Worker") if role in roles), "Launcher"))
    gone = [subdomain] if subdomain else []
    for service in bundle.near(job, "Service"):
        selector = at(service.body, ("spec", "selector"))
        # Any other Service is there for people, such as one for TensorBoard.
        for_peers = at(service.body, ("spec", "clusterIP")) == "None" or any(key.endswith(_PINS) for key in selector)
        if selector and for_peers and selector.items() <= labels.items():
            bundle.fates[service] = "is replaced by the run's own, whose first pod is $(TRAINSTACK_LEAD)"
            as_host = "" if is_only_a_host(service.name, job) else r"(?=:\d|\.[-\w]+\.svc)"
            rules.append((rf"{START}{re.escape(service.name)}{as_host}{END}", LEAD))
            gone.append(service.name)
    return Addresses(tuple(rules), tuple(name for name in dict.fromkeys(gone) if not is_only_a_host(name, job)))


def is_only_a_host(name: str, job: Source) -> bool:
    """Whether a name can only mean a host. `master` could be a role, and the job's name an experiment's."""
    return "-" in name and name != job.name
