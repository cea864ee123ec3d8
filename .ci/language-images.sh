#!/usr/bin/env bash
# Stand-ins for the official golang, rust and node images, for a Docker daemon that has no registry: the host's own
# toolchains on top of the local base image. An image that exists is left alone.
set -euo pipefail
base=${BASE_IMAGE:-local/python-base:latest}
system_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# stand_in TAG SETUP PREFIX MEMBER...: copies the members of PREFIX to /opt/toolchain, after running SETUP.
stand_in() (
    tag=$1 setup=$2 prefix=$3
    shift 3
    docker image inspect "$tag" >/dev/null 2>&1 && return
    container=$(docker create --network host "$base" bash -ec "mkdir /opt/toolchain; $setup")
    trap 'docker rm -f "$container" >/dev/null' EXIT
    docker start -a "$container" >/dev/null
    tar -C "$prefix" -c --exclude='*_test.go' --exclude=testdata --exclude=src/cmd "$@" |
        docker cp - "$container:/opt/toolchain"
    docker commit -c "ENV PATH=/opt/toolchain/bin:$system_path" -c 'CMD ["bash"]' "$container" "$tag" >/dev/null
)

minor() { grep -oE '[0-9]+\.[0-9]+' | sed -n 1p; }

stand_in "golang:$(go env GOVERSION | minor)" true "$(go env GOROOT)" VERSION go.env bin lib pkg src &
pids=($!)
install='apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends'
stand_in "node:$(node -p 'parseInt(process.versions.node)')" "$install libatomic1" \
    "$(node -p 'path.resolve(fs.realpathSync(process.execPath), "../..")')" bin/{node,npm,npx} lib/node_modules/npm &
pids+=($!)
stand_in "rust:$(rustc --version | minor)" "$install gcc libc6-dev" "$(rustc --print sysroot)" bin/{cargo,rustc,rustdoc} lib &
pids+=($!)
for pid in "${pids[@]}"; do wait "$pid"; done
