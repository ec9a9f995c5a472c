# yaml-language-server: $schema=schemas/stack.json
# Needs a GKE Standard cluster with Workload Identity and the Cloud Storage FUSE driver.
config:
  trainstack:cluster:
    platform: gke
    context: gke_my-project_us-central1_my-cluster # REPLACE: from `kubectl config get-contexts`
    namespace: training
  trainstack:pools:
    gpu:
      machine: g2-standard-8
      nodes: 2
      provisioner: {kind: compute-class, driver: latest}
  trainstack:volumes:
    runs:
      kind: gcsfuse
      bucket: my-training-runs # REPLACE: grant roles/storage.objectUser on it to ns/training/sa/default
      preset: checkpoints
