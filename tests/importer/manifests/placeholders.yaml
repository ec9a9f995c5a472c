apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ${JOB_NAME}
  labels:
    kueue.x-k8s.io/queue-name: ${QUEUE}
spec:
  nprocPerNode: "${GPUS}"
  elasticPolicy:
    minReplicas: 1
    maxReplicas: $NODES
  pytorchReplicaSpecs:
    Worker:
      replicas: $NODES
      template:
        spec:
          priorityClassName: ${PRIORITY}
          nodeSelector:
            node.kubernetes.io/instance-type: ${INSTANCE_TYPE}
          containers:
            - name: pytorch
              image: ${REGISTRY}train:${TAG}
              command: [torchrun, train.py]
              resources:
                limits:
                  memory: ${MEMORY}
                  nvidia.com/gpu: ${GPUS}
                  vpc.amazonaws.com/efa: $EFA
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: files, mountPath: /files}
                - {name: undeclared, mountPath: /other}
          volumes:
            - name: data
              persistentVolumeClaim:
                claimName: ${CLAIM}
            - name: files
              hostPath:
                path: ${FILES}
