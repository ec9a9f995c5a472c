# One stack's deployment. The preview comes first, so that approval is asked for only when something would change,
# and the approver sees what.
name: Deploy a stack
on:
  workflow_call:
    inputs:
      stack:
        type: string
        required: true
permissions: {}
defaults:
  run:
    shell: bash
env:
  STACK: ${{ inputs.stack }}

jobs:
  preview:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment: ${{ inputs.stack }}-preview
    permissions:
      contents: read
      id-token: write
    outputs:
      changes: ${{ steps.diff.outputs.changes }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - uses: ./.github/actions/connect
        with:
          stack: ${{ inputs.stack }}
          variables: ${{ toJSON(vars) }}
          kubeconfig: ${{ secrets.KUBECONFIG }}
      - id: diff
        run: trainstack diff -s "$STACK" --markdown --github-output "$GITHUB_OUTPUT" > "$GITHUB_STEP_SUMMARY"
        env:
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}

  up:
    needs: preview
    if: needs.preview.outputs.changes == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # Give the environment `prod` required reviewers.
    environment: ${{ inputs.stack }}
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - uses: ./.github/actions/connect
        with:
          stack: ${{ inputs.stack }}
          variables: ${{ toJSON(vars) }}
          kubeconfig: ${{ secrets.KUBECONFIG }}
      - run: pulumi up -s "$STACK" --yes --skip-preview --suppress-outputs
        env:
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
