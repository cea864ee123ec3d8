name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    # .ci/run wants Debian 12, root, pyenv, micromamba, Go, Rust and Node: see docs/architecture.md.
    runs-on: [self-hosted, linux]
    # A fork's code must not run as root on our machine.
    if: github.event.pull_request.head.repo.fork != true
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run
