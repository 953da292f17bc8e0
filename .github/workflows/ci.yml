name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-latest
    container: rust:1-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: |
          apt-get update -qq && apt-get install -qq -y python3-venv
          rustup component add clippy rustfmt
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # The engine for browsers is the same on every system, so Linux builds it.
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'Linux'
      - run: cargo test --locked
      - name: Build the npm packages
        working-directory: clients/js
        run: |
          npm ci --ignore-scripts
          node scripts/pack.mjs ../../packages
      - name: Build the wheel, and try it
        run: |
          pip wheel --no-deps --wheel-dir packages clients/python
          pip install packages/*.whl
          python -c "import livelite; print(livelite.open(':memory:').query('SELECT 1'))"
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.os }}
          path: packages
