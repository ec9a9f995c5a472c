apiVersion: v1
kind: ConfigMap
metadata: {name: scripts}
data:
  train.sh: |
    #!/bin/sh
    exec python train.py
  .env: SEED=1
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {LR: "2e-5", PRICE: $$5}
---
apiVersion: v1
kind: Secret
metadata: {name: tokens}
stringData: {WANDB_API_KEY: never-copy-this}
data: {HF_TOKEN: bmV2ZXItY29weS10aGlz}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trainer
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/trainer"}
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec: {clusterIP: None, selector: {job-name: shards}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shards
  labels: {team: vision, version: "1.10"}
spec:
  completions: 10
  parallelism: 3
  completionMode: Indexed
  backoffLimit: 4
  activeDeadlineSeconds: 5400
  podFailurePolicy:
    rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}]
  template:
    metadata:
      labels: {team: speech}
    spec:
      restartPolicy: Never
      subdomain: peers
      serviceAccountName: trainer
      hostIPC: true
      imagePullSecrets: [{name: registry}]
      securityContext: {runAsUser: 1000, fsGroup: 2000, runAsNonRoot: true}
      tolerations:
        - {key: nvidia.com/gpu, operator: Equal, value: present, effect: NoSchedule}
        - {key: team, operator: Equal, value: vision, effect: NoExecute, tolerationSeconds: 60}
        - {operator: Exists}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-A10, NVIDIA-L40]}
                  - {key: nvidia.com/gpu.memory, operator: Gt, values: ["20000"]}
                  - {key: kubernetes.io/hostname, operator: NotIn, values: [broken-1]}
                  - {key: example.com/rdma, operator: Exists}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 10
              podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {team: speech}}}
      initContainers:
        - name: fetch
          image: alpine/git:2
          args: [clone, "https://example.com/repo.git?ref=main", /repo]
          resources: {limits: {cpu: 100m}}
          volumeMounts: [{name: repo, mountPath: /repo}]
      containers:
        - name: metrics
          image: example.com/exporter:1
          command: [tensorboard, --logdir, /repo, --port, "9400"]
          ports: [{containerPort: 9400}]
        - name: trainer
          image: example.com/train:1
          workingDir: /repo/
          command: [sh, -c]
          args:
            - |
              echo $$$$ $$(LR) $(LR) $(date +%s) $${HOME} "$@"
              exec /scripts/train.sh --lead shards-0.peers:1234 --next shards-1.peers --out /data/shards-0
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: tokens}, prefix: MY_}]
          env:
            - {name: EMPTY}
            - {name: FLAG, value: "no"}
            - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: THREADS, value: $(CORES)}
          securityContext: {capabilities: {add: [CAP_IPC_LOCK], drop: [NET_RAW]}}
          resources:
            requests: {cpu: 1500m, memory: 8Gi, ephemeral-storage: 100Gi}
            limits: {cpu: 4, memory: 8192Mi, nvidia.com/gpu: 2, rdma/hca: 1}
          volumeMounts:
            - {name: repo, mountPath: /repo}
            - {name: scripts, mountPath: /scripts}
            - {name: data, mountPath: /data/, subPath: shards}
            - {name: export, mountPath: /export}
            - {name: key, mountPath: /secrets, readOnly: true}
            - {name: time, mountPath: /etc/localtime}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: repo, emptyDir: {}}
        - {name: scripts, configMap: {name: scripts, defaultMode: 0755}}
        - {name: data, persistentVolumeClaim: {claimName: runs}}
        - {name: export, nfs: {server: files.example.com, path: /export, readOnly: true}}
        - {name: key, secret: {secretName: cloud-key, defaultMode: 0400}}
        - {name: time, hostPath: {path: /etc/localtime}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
        - {name: forgotten, emptyDir: {}}
