apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: ddp}
spec:
  backoffLimit: 5
  pytorchReplicaSpecs:
    Master:
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: pytorch
              image: example.com/train:1
              command: [echo, --role=$(ROLE), --master=ddp-master-0, "it's first"]
              env: [{name: ROLE, value: chief}, {name: RANK, value: "0"}, {name: WANDB_MODE, value: online}]
              resources: {limits: {memory: 32Gi, nvidia.com/gpu: 1}}
              volumeMounts: [{name: runs, mountPath: /runs}]
          volumes: [{name: runs, persistentVolumeClaim: {claimName: runs}}]
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          initContainers:
            - {name: wait, image: "busybox:1", command: [nslookup, ddp-master-0]}
          containers:
            - name: pytorch
              image: example.com/train:1
              command: [echo]
              args: [--master=ddp-master-0, --peer=ddp-worker-1]
              env: [{name: ROLE, value: helper}, {name: RANK, value: "1"}]
              resources: {requests: {cpu: 2}, limits: {memory: 16Gi, nvidia.com/gpu: 1}}
