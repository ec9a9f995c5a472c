config:
  trainstack:cluster: {platform: eks, context: eks, region: il-central-1, namespace: eks}
  trainstack:pools:
    block:
      machine: p5en.48xlarge
      nodes: 2
      zone: il-central-1a
      capacity: reserved
      reservations: [cr-0123456789abcdef0]
      disk: 1Ti
      labels: {example.com/team: vision}
      taints: [{key: example.com/dedicated, value: vision, effect: NoExecute}]
      provisioner:
        kind: karpenter
        clusterName: demo
        role: nodes
        ami: ami-0123456789abcdef0
        subnets: [subnet-0123456789abcdef0]
        securityGroups: [sg-0123456789abcdef0]
    spot:
      machine: g6.8xlarge
      nodes: 3
      capacity: spot
      efa: false
      provisioner: {kind: karpenter, clusterName: demo, role: nodes, ami: bottlerocket@v1.20.4, placementGroup: training}
    hyperpod:
      machine: ml.p5.48xlarge
      nodes: 2
      zone: il-central-1a
      provisioner: {kind: existing, selector: {sagemaker.amazonaws.com/instance-group-name: workers}}
  trainstack:plugins:
    nvidia: {image: registry.example.com/k8s-device-plugin:v0.20.0}
  trainstack:volumes:
    lustre: {kind: fsx, fileSystem: fs-0123456789abcdef0, mountName: abcdefgh, options: [noatime]}
    homes: {kind: efs, fileSystem: fs-0123456789abcdef1, accessPoint: fsap-0123456789abcdef0}
    corpus: {kind: s3, bucket: example-corpus, prefix: tokens, identity: pod, readOnly: true}
    exports: {kind: s3, bucket: example-corpus}
    theirs: {kind: claim, existing: true, claimName: data.v2}
    fast: {kind: scratch, memory: true, size: 8Gi}
    office: {kind: nfs, server: files.example.com, path: /office}
  trainstack:serviceAccounts:
    trainer: {iamRole: "arn:aws:iam::123456789012:role/trainer"}
