# Fails for a stack whose cluster was changed by hand. It changes nothing itself.
name: Drift
on:
  schedule:
    - cron: "43 3 * * *"
  workflow_dispatch:
permissions: {}

jobs:
  stacks:
    if: vars.PULUMI_BACKEND_URL
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      remote: ${{ steps.stacks.outputs.remote }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - id: stacks
        run: trainstack stacks --github-output "$GITHUB_OUTPUT"

  drift:
    needs: stacks
    if: needs.stacks.outputs.remote != '[]'
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.remote) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment: ${{ matrix.stack }}-preview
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
          stack: ${{ matrix.stack }}
          variables: ${{ toJSON(vars) }}
          kubeconfig: ${{ secrets.KUBECONFIG }}
      - run: trainstack diff -s "$STACK" --drift --markdown > "$GITHUB_STEP_SUMMARY"
        env:
          STACK: ${{ matrix.stack }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
