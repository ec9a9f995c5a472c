# yaml-language-server: $schema=schemas/stack.json
# Needs an EKS cluster with Karpenter and the EFS CSI driver.
config:
  trainstack:cluster:
    platform: eks
    context: my-cluster # REPLACE: from `kubectl config get-contexts`
    region: us-east-1 # REPLACE
    version: "1.37" # REPLACE: the nodes' image depends on it
    namespace: training
  trainstack:pools:
    gpu:
      machine: g6.2xlarge
      nodes: 2
      provisioner:
        kind: karpenter
        clusterName: my-cluster # REPLACE: the karpenter.sh/discovery tag of your subnets
        role: KarpenterNodeRole-my-cluster # REPLACE
  trainstack:volumes:
    runs:
      kind: efs
      fileSystem: fs-00000000000000000 # REPLACE
