# What kwok does in place of kubelets and storage drivers.

# A node takes its size from an annotation, since Pulumi cannot write a status.
# The Ready message repeats the annotation, which is how a change is noticed.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: size-node}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.annotations["trainstack/allocatable"] as $size
            | if any(.status.conditions[]?; .message == "simulated with " + $size) then "sized" else "stale" end
          operator: In
          values: [stale]
  steps:
    - patch:
        root: metadata
        template: |
          {{ $labels := or .metadata.labels dict }}
          labels:
            kubernetes.io/hostname: {{ or (index $labels "kubernetes.io/hostname") (trunc -63 .metadata.name | trimAll "-.") | Quote }}
            kubernetes.io/os: {{ or (index $labels "kubernetes.io/os") "linux" | Quote }}
    # Not a merge, which would keep a resource that the node no longer has.
    # Karpenter's nodes come with their capacity, which it counts against the pool's limits.
    - patch:
        subresource: status
        root: status
        type: json
        template: |
          {{ $size := index .metadata.annotations "trainstack/allocatable" }}
          {{ if not (index .metadata.annotations "karpenter.sh/nodepool-hash") }}
          - {op: add, path: /capacity, value: {{ $size }}}
          {{ end }}
          - {op: add, path: /allocatable, value: {{ $size }}}
          - {op: add, path: /nodeInfo/kubeletVersion, value: simulated}
          - op: add
            path: /conditions
            value:
              - type: Ready
                status: "True"
                reason: Simulated
                message: {{ print "simulated with " $size | Quote }}
                lastHeartbeatTime: {{ Now | Quote }}
                lastTransitionTime: {{ .metadata.creationTimestamp | Quote }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: start-pod}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending]}
      - jq: {key: '.metadata.annotations["trainstack/simulate"]', operator: NotIn, values: [pending]}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          {{ $now := Now | Quote }}
          phase: Running
          startTime: {{ $now }}
          podIP: {{ PodIP | Quote }}
          conditions:
          {{ range list "PodReadyToStartContainers" "Initialized" "ContainersReady" "Ready" }}
            - {type: {{ . }}, status: "True", lastTransitionTime: {{ $now }}}
          {{ end }}
          initContainerStatuses:
          {{ range .spec.initContainers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: true
              {{ if .restartPolicy }}
              started: true
              state: {running: {startedAt: {{ $now }}}}
              {{ else }}
              state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }}}}
              {{ end }}
          {{ end }}
          containerStatuses:
          {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: true
              started: true
              state: {running: {startedAt: {{ $now }}}}
          {{ end }}
---
# An MPIJob's launcher belongs to a Job. Its workers do not, and wait until the operator removes them.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: finish-run}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Running]}
      - jq: {key: '.metadata.labels["trainstack/run"]', operator: Exists}
      - jq: {key: '.metadata.ownerReferences[]?.kind', operator: In, values: [Job, PyTorchJob]}
  delay:
    durationMilliseconds: 600000
    durationFrom:
      jq: {expression: '.metadata.annotations["trainstack/simulate-for"]'}
  steps:
    # kwok plays a delayed stage even if the pod has failed meanwhile; the resourceVersion makes that a conflict.
    - patch:
        subresource: status
        template: |
          {{ $now := Now | Quote }}
          {{ $ended := printf "{exitCode: 0, reason: Completed, startedAt: %s, finishedAt: %s}" (Quote .status.startTime) $now }}
          metadata:
            resourceVersion: {{ .metadata.resourceVersion | Quote }}
          status:
            phase: Succeeded
            conditions:
            {{ range list "ContainersReady" "Ready" }}
              - {type: {{ . }}, status: "False", reason: PodCompleted, lastTransitionTime: {{ $now }}}
            {{ end }}
            initContainerStatuses:
            {{ range .spec.initContainers }}
              - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, state: {terminated: {{ $ended }}}}
            {{ end }}
            containerStatuses:
            {{ range .spec.containers }}
              - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, state: {terminated: {{ $ended }}}}
            {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: remove-pod}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: Exists}
  steps:
    - delete: true
---
# Any claim gets a volume that is reserved for it. The real controller then binds the two.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: provision-volume}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolumeClaim}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .spec.volumeName, operator: DoesNotExist}
  steps:
    - apply:
        template: |
          apiVersion: v1
          kind: PersistentVolume
          metadata:
            name: pvc-{{ .metadata.uid }}
            annotations: {pv.kubernetes.io/provisioned-by: trainstack/simulated}
          spec:
            claimRef:
              namespace: {{ .metadata.namespace | Quote }}
              name: {{ .metadata.name | Quote }}
              uid: {{ .metadata.uid | Quote }}
            storageClassName: {{ or .spec.storageClassName "" | Quote }}
            accessModes: {{ toJson .spec.accessModes }}
            volumeMode: {{ .spec.volumeMode }}
            capacity: {storage: {{ .spec.resources.requests.storage | Quote }}}
            persistentVolumeReclaimPolicy: Delete
            csi: {driver: simulated.trainstack, volumeHandle: {{ .metadata.uid | Quote }}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: reclaim-volume}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolume}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .spec.csi.driver, operator: In, values: [simulated.trainstack]}
      - jq: {key: .spec.persistentVolumeReclaimPolicy, operator: In, values: [Delete]}
      - jq: {key: .status.phase, operator: In, values: [Released]}
  steps:
    - delete: true
