apiVersion: kubeflow.org/v1alpha2
kind: MPIJob
metadata: {name: old}
spec:
  cleanPodPolicy: Running
  slotsPerWorker: 2
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          nodeSelector: {role: small}
          tolerations: [{key: small, operator: Exists, effect: NoSchedule}]
          containers:
            - name: launcher
              image: example.com/horovod:1
              command: [mpirun, -np, "3", --map-by, socket, -x, SHARED, -x, HOME, -x, "DEBUG=1", python, train.py]
              env: [{name: SHARED, value: all}, {name: CUDA_VISIBLE_DEVICES, value: ""}]
              volumeMounts: [{name: logs, mountPath: /logs}]
          volumes: [{name: logs, hostPath: {path: /var/log/mpi, type: DirectoryOrCreate}}]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - {name: worker, image: "example.com/horovod:1", command: [sleep, 365d], resources: {limits: {nvidia.com/gpu: 2}}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: scripted}
spec:
  slotsPerWorker: 8
  runPolicy: {cleanPodPolicy: All, ttlSecondsAfterFinished: 30}
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          hostNetwork: true
          dnsPolicy: ClusterFirstWithHostNet
          initContainers:
            - name: order
              image: example.com/order:1
              volumeMounts: [{name: order, mountPath: /order}, {name: mpi-job-config, mountPath: /etc/mpi}]
          containers:
            - name: launcher
              image: example.com/deepspeed:1
              command: [bash, -c, "deepspeed --hostfile /order/hosts --master_addr scripted-worker-0.scripted train.py"]
              volumeMounts: [{name: order, mountPath: /order}]
          volumes: [{name: order, emptyDir: {}}]
    Worker:
      replicas: 2
      template:
        metadata:
          labels: {app: scripted}
        spec:
          hostNetwork: true
          dnsPolicy: ClusterFirstWithHostNet
          topologySpreadConstraints:
            - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: scripted}}}
          containers:
            - name: worker
              image: example.com/deepspeed:1
              command: [bash, -c, "/usr/sbin/sshd -De -p 2022"]
              securityContext: {privileged: true}
              resources: {limits: {nvidia.com/gpu: 8, nvidia.com/rdma_sriov: 16}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: mpich}
spec:
  mpiImplementation: MPICH
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          containers: [{name: launcher, image: "example.com/mpich:1", args: [mpirun, -ppn, "1", /pi]}]
    Worker:
      replicas: 2
      template:
        spec:
          containers: [{name: worker, image: "example.com/mpich:1"}]
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: all-work}
spec:
  runLauncherAsWorker: true
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          containers:
            - {name: launcher, image: "example.com/mpi:1", command: [mpirun, -np, "3", /pi], resources: {limits: {nvidia.com/gpu: 1}}}
    Worker:
      replicas: 2
      template:
        spec:
          containers: [{name: worker, image: "example.com/mpi:1", resources: {limits: {nvidia.com/gpu: 1}}}]
