name: platforms

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # new releases of libraries can break the ranges
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  UV_TORCH_BACKEND: cpu

jobs:
  # What a user gets: the wheel, away from the checkout, at both ends of every range.
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: ${{ matrix.python }}
          activate-environment: true
      - name: Install
        env:
          UV_RESOLUTION: ${{ matrix.python == '3.11' && 'lowest-direct' || 'highest' }}
        run: |
          uv pip install --only-binary :all: --requirements pyproject.toml
          uv build --wheel --resolution highest
          uv pip install --no-deps dist/*.whl
      - name: Run the demo
        working-directory: ${{ runner.temp }}
        run: |
          hiergraph graphs digits --out digits.zarr --workers 2
          hiergraph train digits.zarr --out demo --epochs 2
          hiergraph evaluate demo digits.zarr
          hiergraph report demo --out report.html

  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.14"
          activate-environment: true
      - run: uv pip install --constraints constraints.txt --editable '.[dev]'
      - name: Install a browser for the report's tests
        run: |
          playwright install --with-deps chromium
          python - >> "$GITHUB_ENV" <<'END'
          from playwright.sync_api import sync_playwright
          with sync_playwright() as browsers:
              print(f"CHROMIUM={browsers.chromium.executable_path}")
          END
      - run: pytest --numprocesses 2
      - if: runner.os == 'Linux'
        run: touch .venv/.ready && make lint
