"""The default annotations of a run's pods."""

ISTIO_INJECT = "sidecar.istio.io/inject"

POD_ANNOTATIONS = {
    # Autoscalers must not move a pod that is training.
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    # Istio's proxy breaks rendezvous, and never exits.
    ISTIO_INJECT: "false",
}
