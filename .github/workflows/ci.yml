name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, wheel-check, demo]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make ${{ matrix.target }}

  # The kernels are compiled for the processor at hand. dolfinx is left out here.
  arm64:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04-arm, macos-15]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: tools/check_install.sh wheel
      - run: pip install --constraint constraints.txt --editable '.[dev]'
      - run: >-
          pytest tests/fem/kernels tests/fem/test_kernels.py tests/fem/test_law_check.py
          tests/fem/test_hartley.py tests/test_reproducibility.py
