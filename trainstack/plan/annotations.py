"""The default annotations of a run's pods."""

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
ISTIO_INJECT = "sidecar.istio.io/inject"

POD_ANNOTATIONS = {
    # Autoscalers must not move a pod that is training.
    DO_NOT_DISRUPT: "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    # Istio's proxy breaks rendezvous, and never exits.
    ISTIO_INJECT: "false",
}
