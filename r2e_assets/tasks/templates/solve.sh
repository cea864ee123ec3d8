#!/bin/bash
set -eu
cd /workspace
git apply --whitespace=nowarn /solution/patch.diff
