# The tests on the three systems. Those that need Slurm, pixi or the public test data skip here; `.ci/run` has them.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Some tests run the last release.
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.12"
      - run: uv sync --compile-bytecode
      # With CI set, a missing program would fail its tests. The test of long paths needs a short temporary folder.
      - run: env -u CI uv run pytest --basetemp "$RUNNER_TEMP/t"
