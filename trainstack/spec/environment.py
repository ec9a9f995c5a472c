"""The `trainstack:` keys of `Pulumi.<stack>.yaml`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from trainstack.accelerators import PLUGINS
from trainstack.spec.fields import (
    Count,
    DottedName,
    Image,
    LabelKey,
    Labels,
    Model,
    Name,
    SecretKey,
    Text,
    Word,
    invalid,
    matching,
    short_for,
)
from trainstack.spec.inputs import OrInput, OrSecretInput
from trainstack.spec.pools import MachineSpec, Pool
from trainstack.volumes import AnyVolume

RoleArn = Annotated[str, matching(r"arn:aws[-a-z]*:iam::[0-9]{12}:role/\S+", "a role's ARN", "copy it from IAM")]


class _Shareable(Model):
    existing: bool = Field(False, description="It is there already, and is only referred to. Omitted: it is created.")


class Namespace(_Shareable):
    name: Name = Field(description="Its name.")
    disposable: bool = Field(False, description="Delete it, and all in it, with the stack. Omitted: it stays.")


class Images(Model):
    """The images of trainstack's own helpers, for a cluster that cannot pull the usual ones."""

    git: Image = Field(
        "registry.k8s.io/git-sync/git-sync:v4.7.1",
        description="Fetches a job's `source`. It needs sh, coreutils and git, and ssh for a key.",
    )
    # From 2.21 on, TensorFlow comes without TensorBoard.
    tensorboard: Image = Field(
        "tensorflow/tensorflow:2.20.0",
        description="For `trainstack tensorboard`. It needs sh, python3 and TensorBoard.",
    )


class Cluster(Model):
    """Where the stack deploys."""

    platform: Literal["local", "eks", "gke", "generic"] = Field(description="`local` is the embedded cluster.")
    context: Text | None = Field(
        None, description="The kubeconfig context; `TRAINSTACK_CONTEXT` overrides it. Required unless local."
    )
    id: Word | None = Field(
        None, description="The UID of its `kube-system` namespace, to refuse any other cluster. Omitted: not checked."
    )
    namespace: Annotated[Namespace, short_for("name", str | Namespace)] = Field(
        default_factory=lambda: Namespace(name="training"), description="Where jobs run. Omitted: `training`."
    )
    region: Word | None = Field(
        None, description="The cloud region. Required for EFA's plugin and FSx. Omitted: S3's driver is told none."
    )
    version: Annotated[str, matching(r"1\.[0-9]{1,3}(\.[0-9]+)?", "a version", 'write it like "1.34"')] | None = Field(
        None, description="Kubernetes' version, in quotes. Omitted: new enough for everything."
    )
    images: Images = Field(default_factory=lambda: Images(), description="Omitted: upstream's pinned images.")

    @property
    def minor(self) -> int | None:
        return int(self.version.split(".")[1]) if self.version else None

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.platform != "local" and not self.context:
            raise invalid("has no context, and the current one is never used", "add context: NAME from your kubeconfig")
        if self.platform == "local" and self.context:
            raise invalid("is set, but local always means the embedded cluster", "use another platform", "context")
        return self


class Priority(_Shareable):
    """A PriorityClass."""

    value: Annotated[int, Field(ge=-(2**31), le=10**9)] | None = Field(None, description="Required unless existing.")
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = Field(
        "PreemptLowerPriority", description="Whether its pods may evict lower ones."
    )
    description: Text | None = Field(None, description="Shown by kubectl. Omitted: none.")

    @model_validator(mode="after")
    def _valued(self) -> Self:
        if not self.existing and self.value is None:
            raise invalid("a new priority needs a value", "add value: 1000, or existing: true")
        return self


class Secret(_Shareable):
    """A Secret whose values are Pulumi secrets."""

    keys: dict[SecretKey, OrSecretInput[Word]] = Field(
        {},
        description="For each key, an input or a key set by `pulumi config set --secret`. Required unless existing.",
    )
    type: Word = Field("Opaque", description="`kubernetes.io/dockerconfigjson` for a pull secret.")

    @model_validator(mode="after")
    def _filled(self) -> Self:
        if self.existing == bool(self.keys):
            raise invalid("needs either keys or existing: true", "write keys: {token: CONFIG_KEY}, or existing: true")
        return self


class ServiceAccount(_Shareable):
    """The identity of a job's pods."""

    iam_role: OrInput[RoleArn] | None = Field(
        None, description="The IAM role to assume (IRSA). Omitted: none, as for EKS Pod Identity."
    )
    google_service_account: OrInput[Word] | None = Field(
        None, description="The Google service account to act as. Omitted: its own Workload Identity principal."
    )
    annotations: dict[LabelKey, OrInput[Text]] = Field({}, description="Further annotations.")


class Quota(Model):
    nodes: Count | None = Field(None, description="Whole nodes. Required unless `accelerators` is given.")
    accelerators: Count | None = Field(None, description="GPUs or Neuron devices. Required unless `nodes` is given.")

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if (self.nodes is None) == (self.accelerators is None):
            raise invalid("needs exactly one of nodes and accelerators", "write {nodes: 2} or {accelerators: 16}")
        return self


class Queue(_Shareable):
    """A team's share of the pools, enforced by Kueue. An existing one is a LocalQueue of this name."""

    quota: dict[Name, Quota] = Field({}, description="Its share of each pool. Required unless existing.")
    default: bool = Field(False, description="Jobs that name no queue go here. Omitted: only if it is called default.")
    borrow: bool = Field(False, description="Use other queues' idle quota, until they want it back. Omitted: no.")
    preempt: bool = Field(True, description="A waiting job evicts those of lower priority. Omitted: yes.")
    namespaces: tuple[Name, ...] = Field(
        (),
        description="Teams' namespaces that it admits besides the stack's. Each is made, with a Role. Omitted: none.",
    )

    @model_validator(mode="after")
    def _filled(self) -> Self:
        if self.existing == bool(self.quota):
            raise invalid("needs either quota or existing: true", "write quota: {POOL: {nodes: 2}}, or existing: true")
        if self.existing and self.namespaces:
            raise invalid("is set, but only its owner can open an existing queue", "remove it", "namespaces")
        return self


class Plugin(_Shareable):
    """A device plugin. It is deployed when a pool needs it and the platform brings none."""

    image: Image | None = Field(None, description="Omitted: upstream's pinned image.")


class Operator(_Shareable):
    """An operator. It is never removed. One with no entry is installed if it is needed and the cluster lacks it."""

    source: Text | None = Field(None, description="A path or URL to take its manifests from. Omitted: upstream.")
    image: Image | None = Field(None, description="Omitted: the one that its manifests name.")


class Policy(Model):
    """What this stack demands of its jobs."""

    on_edit: Literal["hold", "restart"] = Field(
        "hold", description="What an edit or removal does to an active run: wait for it, or stop it."
    )
    protect: bool = Field(False, description="`pulumi destroy` refuses, and deletes nothing of the stack.")
    require_digest: bool = Field(False, description="Every image is pinned by digest.")
    registries: tuple[Word, ...] = Field((), description="Prefixes that images must have. Omitted: any.")
    allow_privileged: bool = Field(True, description="Whether pods may be privileged.")
    allow_host_network: bool = Field(True, description="Whether pods may use the node's network.")
    allow_host_path: bool = Field(True, description="Whether pods may mount the node's files.")
    allow_one_offs: bool = Field(True, description="Whether `trainstack run` may submit what the files do not declare.")
    max_hourly_cost: float | None = Field(None, ge=0, description="US dollars an hour for all runs. Omitted: no cap.")
    warnings_as_errors: bool = Field(
        False, description="Refuse what preflight would only warn of, but for its reminders."
    )
    require_success: bool = Field(False, description="`promote` accepts only content that succeeded in its source.")


class Keeper(Model):
    """The Deployment that releases waiting runs and keeps records and logs between updates."""

    image: Image | None = Field(
        None, description="An image with Python and the keeper's libraries. Omitted: stock Python, which installs them."
    )
    node_selector: Labels = Field(
        {}, description="Labels of the nodes that it may run on. Omitted: any untainted node."
    )


class Dcgm(Model):
    """NVIDIA's exporter of GPU metrics, on every pool of NVIDIA GPUs."""

    image: Image = Field(
        "nvcr.io/nvidia/k8s/dcgm-exporter:4.5.3-4.8.2-distroless",
        description="The exporter must be 4.6.0 or later. Its version is the second one in the tag.",
    )


def _switch(value: Any) -> Any:
    """Pulumi gives the program a top-level boolean as text."""
    if isinstance(value, dict | Model | None):
        return value
    if (word := str(value).lower()) not in ("true", "false"):
        raise invalid(f"{str(value)[:40]!r} is neither true, false nor a mapping", "write true, or {image: IMAGE}")
    return {} if word == "true" else None


if TYPE_CHECKING:
    PluginName = str
else:
    PluginName = Literal[*(plugin.name for plugin in PLUGINS)]
OperatorName = str  # one of `workloads.OPERATORS`


class Platform(Model):
    """What a team's stack knows of the stack that it uses, besides the entries that it takes over."""

    project: str
    stack: str
    cluster_id: str | None
    queues: dict[Name, Queue]  # all of them, since the team may borrow from any
    policy: Policy


class Environment(Model):
    """Everything in a stack but its jobs."""

    cluster: Cluster = Field(description="The cluster and its namespace.")
    pools: dict[Name, Pool] = Field({}, description="The hardware.")
    machines: dict[Word, MachineSpec] = Field({}, description="Additions to the machine table, and corrections.")
    volumes: dict[Name, AnyVolume] = Field({}, description="Storage that jobs can mount.")
    priorities: dict[DottedName, Priority] = Field({}, description="Priorities that jobs can name.")
    secrets: dict[DottedName, Secret] = Field({}, description="Secrets that jobs can name.")
    service_accounts: dict[DottedName, ServiceAccount] = Field({}, description="Identities that jobs can name.")
    queues: dict[Name, Queue] = Field({}, description="Queues that jobs can name.")
    plugins: dict[PluginName, Plugin] = Field({}, description="Exceptions to how device plugins are deployed.")
    operators: dict[OperatorName, Operator] = Field({}, description="Exceptions to how operators are installed.")
    keeper: Annotated[Keeper | None, BeforeValidator(_switch, json_schema_input_type=bool | Keeper)] = Field(
        None, description="`true` keeps pipelines and sweeps going between updates. Omitted: only `pulumi up` does."
    )
    dcgm: Annotated[Dcgm | None, BeforeValidator(_switch, json_schema_input_type=bool | Dcgm)] = Field(
        None, description="`true` exports the GPUs' metrics for Prometheus, labelled by run. Omitted: no exporter."
    )
    policy: Policy = Field(default_factory=Policy, description="Rules for its jobs. Omitted: each rule's default.")
    overrides: dict[str, dict[str, Any]] = Field(
        {}, description="By job, keys that differ in this stack. Mappings merge; anything else replaces."
    )
    # A stack file gives the platform's path, from which the loader makes this.
    uses: SkipJsonSchema[Platform | None] = None

    @property
    def shares(self) -> dict[str, Queue]:
        """The queues whose quota is known: those that the stack makes, or that its platform does."""
        queues = self.uses.queues if self.uses else self.queues
        return {name: queue for name, queue in queues.items() if not queue.existing}

    @property
    def default_queue(self) -> str | None:
        """Kueue itself sends whatever names no queue to one that is called default."""
        marked = [name for name, queue in self.queues.items() if queue.default]
        return marked[0] if marked else "default" if "default" in self.queues else None

    @field_validator("queues")
    @classmethod
    def _one_default(cls, queues: dict[str, Queue]) -> dict[str, Queue]:
        if len(marked := [name for name, queue in queues.items() if queue.default]) > 1:
            raise invalid(f"{' and '.join(marked)} are each marked as the default", "keep default: true on one")
        return queues
