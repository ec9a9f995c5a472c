# EKS, as staging, with two teams and a strict policy.
config:
  trainstack:cluster:
    platform: eks
    context: training-prod # REPLACE: from `kubectl config get-contexts`
    region: us-east-1 # REPLACE, and the zones below: EFA and FSx each stay in one
    namespace: training
  trainstack:pools:
    a100:
      machine: p4de.24xlarge
      nodes: 8
      zone: us-east-1a
      provisioner: {kind: existing, selector: {eks.amazonaws.com/nodegroup: a100}} # REPLACE: a node group with EFA
    h100:
      machine: p5.48xlarge
      nodes: 4
      zone: us-east-1a
      capacity: reserved
      reservations: [cr-00000000000000000] # REPLACE: a reservation or Capacity Block
      provisioner: &karpenter
        kind: karpenter
        clusterName: training-prod # REPLACE: the karpenter.sh/discovery tag of your security groups
        role: KarpenterNodeRole-training-prod # REPLACE
        subnets: [subnet-00000000000000000] # REPLACE: for EFA, a private one in that zone
        extraSecurityGroups: [sg-00000000000000000] # REPLACE: for EFA, one that allows all traffic from and to itself
    trainium:
      machine: trn1.32xlarge
      nodes: 4
      zone: us-east-1a
      provisioner: *karpenter
    cpu:
      machine: m6i.2xlarge
      nodes: 4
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
    pretraining:
      borrow: true
      quota: {a100: {nodes: 4}, h100: {nodes: 4}, trainium: {nodes: 4}, cpu: {nodes: 2}}
    research:
      default: true
      borrow: true
      quota: {a100: {accelerators: 32}, h100: {nodes: 0}, trainium: {nodes: 0}, cpu: {nodes: 2}}
  trainstack:policy:
    protect: true
    requireDigest: true
    registries: [registry.example.com/, public.ecr.aws/hpc-cloud/] # REPLACE the first, here and in jobs/
    allowPrivileged: false
    allowHostNetwork: false
    allowHostPath: false
    maxHourlyCost: 600
    warningsAsErrors: true
    requireSuccess: true
  trainstack:overrides:
    llama-trainium: {nodes: 4, queue: pretraining, priority: training-priority}
    nccl-test: {queue: pretraining}
