#!/bin/bash
# Writes the base commit's tree, without the commit, as a pack at $1.
set -euo pipefail
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
git init -q --bare .
git fetch -q --depth 1 -- {{ url | sh }} {{ commit }} || { echo 'the base commit cannot be fetched'; exit 1; }
git rev-parse '{{ commit }}^{tree}' | git pack-objects -q --revs --stdout >"$1"
