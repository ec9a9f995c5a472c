# EKS, with Karpenter and the FSx for Lustre CSI driver. docs/clusters.md says what else must exist.
config:
  trainstack:cluster:
    platform: eks
    context: training-staging # REPLACE: from `kubectl config get-contexts`
    region: us-east-1 # REPLACE, and the zones below: EFA and FSx each stay in one
    namespace: training-staging
  trainstack:pools:
    a100:
      machine: p4de.24xlarge
      nodes: 4
      zone: us-east-1a
      provisioner: {kind: existing, selector: {eks.amazonaws.com/nodegroup: a100}} # REPLACE: a node group with EFA
    h100:
      machine: p5.48xlarge
      nodes: 2
      zone: us-east-1a
      provisioner: &karpenter
        kind: karpenter
        clusterName: training-staging # REPLACE: the karpenter.sh/discovery tag of your security groups
        role: KarpenterNodeRole-training-staging # REPLACE
        subnets: [subnet-00000000000000000] # REPLACE: for EFA, a private one in that zone
        extraSecurityGroups: [sg-00000000000000000] # REPLACE: for EFA, one that allows all traffic from and to itself
    trainium:
      machine: trn1.32xlarge
      nodes: 2
      zone: us-east-1a
      provisioner: *karpenter
    cpu:
      machine: m6i.2xlarge
      nodes: 2
      zone: us-east-1a
      provisioner: *karpenter
  trainstack:volumes:
    shared: {kind: fsx, fileSystem: fs-00000000000000000, mountName: abcdefgh} # REPLACE
    ebs: {kind: scratch}
  trainstack:priorities:
    training-priority: {value: 1000, description: Training comes before other work.}
  trainstack:serviceAccounts:
    trainer: {}
  trainstack:queues:
    research:
      default: true
      quota: {a100: {nodes: 4}, h100: {nodes: 2}, trainium: {nodes: 2}, cpu: {nodes: 2}}
