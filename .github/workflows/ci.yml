name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: 0
  CARGO_TERM_COLOR: always
  GREENSTD_DEBIAN_MIRROR: http://deb.debian.org/debian

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        check: [.ci/run, .ci/cross aarch64, .ci/cross bsd, .ci/cross windows]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - name: Install the tools
        run: |
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          rustup toolchain install 1.100 --profile default
          rustup default 1.100
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends \
            qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross debian-archive-keyring
      - run: ${{ matrix.check }}

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: |
          rustup toolchain install 1.100 --profile minimal
          rustup default 1.100
      - name: Test
        # The tests count on the soft limit of 1,024 descriptors that Linux has. Here it can be 256.
        run: |
          ulimit -Sn 1024
          cargo test --locked --features http,tls --no-fail-fast
