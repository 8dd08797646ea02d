# Copy this to .github/workflows/lockstep.yml in a repository that holds lockstep at its root.
# It needs no GPU and no CUDA toolkit: ./run installs what is missing.
name: lockstep

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      # The build uses ccache if it is there.
      - run: sudo apt-get update && sudo apt-get install --yes ccache
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: lockstep-${{ github.sha }}
          restore-keys: lockstep-

      # A seed from the commit explores new cases on each change, and anyone can run them again.
      - name: Check
        run: ./run check --seed "$((16#${GITHUB_SHA:0:12}))" --out lockstep-out

      - name: Keep the report and the failing traces
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: lockstep-report
          path: lockstep-out
