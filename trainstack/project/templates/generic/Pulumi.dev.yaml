# yaml-language-server: $schema=schemas/stack.json
# Needs nodes that have NVIDIA's driver, its container runtime and an NFS client.
config:
  trainstack:cluster:
    platform: generic
    context: my-cluster # REPLACE: from `kubectl config get-contexts`
    namespace: training
  trainstack:machines:
    gpu-box: {cpu: 32, memory: 120Gi, accelerator: nvidia, accelerators: 2} # REPLACE: one node's allocatable
  trainstack:pools:
    gpu:
      machine: gpu-box
      nodes: 2 # REPLACE
      runtimeClass: nvidia # remove this if NVIDIA's runtime is the nodes' default
      provisioner:
        kind: existing
        selector: {nvidia.com/gpu.present: "true"} # kubectl label node NAME nvidia.com/gpu.present=true
  trainstack:volumes:
    runs: {kind: nfs, server: nfs.example.com, path: /export/runs} # REPLACE
