"""A run is not named like the manifest's job, so its pods' host names differ from those that a command spells out."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from trainstack.importer.objects import all_containers, at, templates, words
from trainstack.importer.sources import Bundle, Source
from trainstack.objects.manifest import Manifest

LEAD, RUN = "$(TRAINSTACK_LEAD)", "$(TRAINSTACK_RUN)"
# A host name is not part of a longer word, nor of a path.
START = r"(?:(?<=://)|(?<![-\w./]))"
END = r"(?:\.[-\w${}()]+\.svc(?:\.cluster\.local)?)?(?![-\w]|\.\w)"
_PINS = ("-index", "job-role", "replica-type")
_KUBEFLOW = "training.kubeflow.org/"
# The options and variables by which launchers and libraries are told where the first rank is.
_TOLD = (
    r"(?:--(?:master[-_]addr(?:ess)?|main[-_]process[-_]ip|rdzv[-_]endpoint|dist[-_]url|init[-_]method"
    r"|coordinator[-_]address)[= ]+|(?:MASTER_ADDR|RDZV_ENDPOINT|COORDINATOR_ADDRESS)=)[\"']?(?:tcp://)?"
)
_LITERAL = r"(?!localhost\b|127\.|0\.0\.0\.0)(\w[-\w.]*)(?![^:\s\"';])(?!://)"


Rules = list[tuple[str, str]]  # patterns and their replacements


@dataclass(frozen=True)
class Addresses:
    rules: tuple[tuple[str, str], ...] = ()
    unsure: tuple[str, ...] = ()  # names of Services that are gone, but may be ordinary words too
    stems: tuple[str, ...] = ()  # the job's name and its Services'

    def renewed(self, text: str) -> str:
        for pattern, replacement in self.rules:
            text = re.sub(pattern, replacement, text)
        return text

    def appear_in(self, text: str) -> bool:
        return any(stem in text for stem in self.stems) and self.renewed(text) != text


def spoken(command: Iterable[str], env: Mapping[str, object]) -> str:
    """A container's variables and command, roughly as a script would have them."""
    return "\n".join((*(f"{name}={text}" for name, text in env.items() if isinstance(text, str)), " ".join(command)))


def fixed_leads(text: str) -> Counter[str]:
    """The addresses that are written out as the place to meet, directly or in a variable, and how often each is."""
    found = Counter(re.findall(_TOLD + _LITERAL, text))
    for name in dict.fromkeys(re.findall(rf"{_TOLD}\$[({{]?(\w+)", text)):
        if not re.search(_TOLD, f"{name}="):
            found.update(re.findall(rf"\b{name}=[\"']?{_LITERAL}", text))
    # An etcd server is outside the job, and stays where it is.
    outside = re.findall(r"(?i)rdzv[-_]endpoint[= ]+[\"']?([-\w.]+)", text) if "etcd" in text else ()
    return Counter({address: count for address, count in found.items() if address not in outside})


def lead_rules(job: Source) -> Rules:
    """For a job whose Master is known to lead. An address that has other uses too is left alone."""
    pods = (at(job.body, (*path, "spec")) for path in templates(job.body).values())
    containers = (container for pod in pods for container in all_containers(pod))
    text = "\n".join(spoken(words(it), {v["name"]: v.get("value") for v in it.get("env", ())}) for it in containers)
    patterns = {rf"{START}{re.escape(address)}(?![-\w.])": count for address, count in fixed_leads(text).items()}
    return [(pattern, LEAD) for pattern, count in patterns.items() if len(re.findall(pattern, text)) == count]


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
    unsure = tuple(name for name in dict.fromkeys(gone) if not is_only_a_host(name, job))
    return Addresses(tuple(rules), unsure, (job.name, *gone))


def is_only_a_host(name: str, job: Source) -> bool:
    """Whether a name can only mean a host. `master` could be a role, and the job's name an experiment's."""
    return "-" in name and name != job.name
