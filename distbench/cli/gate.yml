# The upgrade gate: it runs `distbench check` on a pull request that changes the pins.
name: Upgrade gate

on:
  pull_request:
    paths: [requirements.txt, pyproject.toml]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge commit, and the base as its first parent
          persist-credentials: false # or the code under test could read the token
      - id: distbench
        uses: OWNER/REPOSITORY@REF # replace this with the repository and the release of distbench that you use
        with:
          file: requirements.txt
      - if: ${{ !cancelled() && steps.distbench.outputs.reports != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: distbench-reports
          path: ${{ steps.distbench.outputs.reports }}
