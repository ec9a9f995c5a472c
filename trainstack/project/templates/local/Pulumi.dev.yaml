# yaml-language-server: $schema=schemas/stack.json
# The embedded cluster: pools are simulated nodes, and containers are scheduled but never executed.
config:
  trainstack:cluster:
    platform: local
    namespace: training
  trainstack:pools:
    gpu:
      machine: p4d.24xlarge
      nodes: 4
      zone: us-east-1a
  trainstack:volumes:
    runs: {kind: claim, size: 100Gi, access: ReadWriteMany}
  trainstack:policy:
    onEdit: restart # an edit stops the job's active run. Without this, it waits for the run to end
# Secrets of this stack are encrypted with the empty passphrase, so keep real ones out of it.
encryptionsalt: v1:7v3Kbb5d8H4=:v1:K/va1E2ZNadsSCHb:1XqW/MAFy5E5x2Dwgl3rHyc6rsiSSQ==
