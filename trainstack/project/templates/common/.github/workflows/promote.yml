# Opens a pull request that promotes jobs. Merging it deploys them.
name: Promote
on:
  workflow_dispatch:
    inputs:
      jobs:
        description: The jobs, separated by spaces. Leave it empty for all of them.
        type: string
      from:
        description: The stack that has them
        type: string
        default: staging
        required: true
      to:
        description: The stack that gets them
        type: string
        default: prod
        required: true
permissions: {}
defaults:
  run:
    shell: bash

jobs:
  promote:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    # The target may require a success, which only the source's cluster knows of.
    environment: ${{ inputs.from }}-preview
    permissions:
      contents: write
      id-token: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0 # the source's history tells an old copy from an edit made in the target
      - uses: ./.github/actions/install
      - uses: ./.github/actions/connect
        with:
          stack: ${{ inputs.from }}
          variables: ${{ toJSON(vars) }}
          kubeconfig: ${{ secrets.KUBECONFIG }}
      - run: |
          read -ra names <<< "$JOBS"
          trainstack promote --from "$FROM" --to "$TO" --markdown ${ALL:+--all} -- "${names[@]}" |
            tee "$GITHUB_STEP_SUMMARY" > "$RUNNER_TEMP/promotion.md"
        env:
          JOBS: ${{ inputs.jobs }}
          ALL: ${{ !inputs.jobs && 'yes' || '' }}
          FROM: ${{ inputs.from }}
          TO: ${{ inputs.to }}
      - uses: peter-evans/create-pull-request@5f6978faf089d4d20b00c7766989d076bb2fc7f1 # v8.1.1
        with:
          # A pull request that is opened with the workflow's own token starts no checks by itself.
          token: ${{ secrets.PROMOTE_TOKEN || github.token }}
          add-paths: jobs
          branch: promote/${{ github.run_id }}
          title: Promote ${{ inputs.jobs || 'all jobs' }} from ${{ inputs.from }} to ${{ inputs.to }}
          commit-message: Promote ${{ inputs.jobs || 'all jobs' }} from ${{ inputs.from }} to ${{ inputs.to }}
          body-path: ${{ runner.temp }}/promotion.md
