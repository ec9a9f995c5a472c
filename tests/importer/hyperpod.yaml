# Values for the HyperPod recipes' PyTorchJob template.
image: {trainingImage: example.com/llama:1, pullPolicy: Always}
trainingConfig:
  jobName: llama
  namespace: default
  annotations: {sagemaker.amazonaws.com/enable-job-auto-resume: "true"}
  customLabels: {team: language}
  cleanPodPolicy: All
  restartPolicy: OnFailure
  priorityClassName: training-priority
  serviceAccountName: trainer
  nodes: 2
  device: gpu
  ntasksPerNode: 8
  numEFADevices: 32
  envVars: {NCCL_DEBUG: WARN, FI_PROVIDER: efa, CUDA_DEVICE_MAX_CONNECTIONS: 1}
  persistentVolumeClaims: [{claimName: fsx-claim, mountPath: /data}]
  labelSelector:
    required:
      sagemaker.amazonaws.com/node-health-status: [Schedulable]
    preferred:
      sagemaker.amazonaws.com/deep-health-check-status: [Passed]
    weights: [100]
