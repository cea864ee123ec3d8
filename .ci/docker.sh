#!/usr/bin/env bash
# Starts a Docker engine that real Harbor can use, on a Debian host with package mirrors but no container registry.
# It changes no firewall rule or route: builds use the host's network, and task containers get none.
#
#   .ci/docker.sh STATE_DIR && . STATE_DIR/env.sh
set -euo pipefail
state=$(realpath -m "$1")
base=local/python-base:latest
certificates=/etc/ssl/certs/ca-certificates.crt
mkdir -p "$state"/{bin,config/cli-plugins}

if ! docker info >/dev/null 2>&1; then
    rm -f "$state/dockerd.pid"
    setsid nohup dockerd --iptables=false --ip-forward=false --ip-masq=false --bridge=none \
        --data-root "$state/data" --pidfile "$state/dockerd.pid" >"$state/dockerd.log" 2>&1 </dev/null &
    timeout 90 bash -c 'until docker info >/dev/null 2>&1; do sleep 0.2; done' || { cat "$state/dockerd.log"; exit 1; }
fi

# This Compose release builds without buildx, and has the flags that `harbor lint` uses.
[[ -x $state/compose/bin/docker-compose ]] || micromamba create -q -y -p "$state/compose" -c conda-forge docker-compose=2.40.1
ln -sf "$state/compose/bin/docker-compose" "$state/config/cli-plugins/"

if ! docker image inspect $base >/dev/null 2>&1; then
    sources=/etc/apt/sources.list.d/debian.sources
    [[ -f $sources ]] || sources=/etc/apt/sources.list
    mmdebstrap --quiet --variant=apt \
        --include=python3,python-is-python3,python3-pip,python3-venv,git,curl,ca-certificates,procps \
        --dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*' \
        --customize-hook='rm -f "$1"/usr/lib/python3*/EXTERNALLY-MANAGED' \
        --customize-hook="upload $certificates $certificates" \
        --customize-hook='sync-in /usr/local/share/ca-certificates /usr/local/share/ca-certificates' \
        --customize-hook="printf '[global]\ncert = $certificates\nroot-user-action = ignore\n' >\"\$1\"/etc/pip.conf" \
        "$(. /etc/os-release && echo "$VERSION_CODENAME")" - "$sources" |
        docker import -c 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' -c 'ENV LANG=C.UTF-8' \
            -c "ENV SSL_CERT_FILE=$certificates" -c 'CMD ["bash"]' - $base >/dev/null
fi

# Stand-ins for the official images: the interpreter in /usr/local, with pip and nothing else.
for version in ${PYTHONS:-3.12}; do
    docker image inspect "python:$version-slim" >/dev/null 2>&1 && continue
    context=$(mktemp -d)
    tar -C "$(pyenv prefix "$version")" -cf "$context/python.tar" --exclude=site-packages --exclude=test \
        --exclude='*.a' --exclude='*.opt-?.pyc' lib include "bin/python$version"
    printf '%s\n' "FROM $base" 'ADD python.tar /usr/local/' \
        "RUN ldconfig && cd /usr/local/bin && ln -s python$version python3 && ln -s python3 python && python -m ensurepip --default-pip" \
        >"$context/Dockerfile"
    DOCKER_BUILDKIT=0 docker build -q --network none -t "python:$version-slim" "$context" >/dev/null
    rm -r "$context"
done

# Harbor leaves extra Compose files out of a separate verifier, so a wrapper adds them to every call.
printf 'services:\n  main:\n    network_mode: none\n    pull_policy: never\n' >"$state/prebuilt.yaml"
printf 'services:\n  main:\n    network_mode: none\n    build:\n      network: host\n' >"$state/build.yaml"
printf '#!/usr/bin/env bash\nreal=%q\nstate=%q\n' "$(type -ap docker | grep -vxF "$state/bin/docker" | sed -n 1p)" "$state" >"$state/bin/new"
cat >>"$state/bin/new" <<'WRAPPER'
args=()
for arg; do
    args+=("$arg")
    [[ $1 == compose && $arg =~ /docker-compose-(build|prebuilt)\.yaml$ ]] && args+=(-f "$state/${BASH_REMATCH[1]}.yaml")
done
[[ ${1-} == container && ${2-} == run ]] && args=(container run --pull=never "${@:3}")
exec "$real" "${args[@]}"
WRAPPER
chmod +x "$state/bin/new"
mv "$state/bin/new" "$state/bin/docker"
printf 'export DOCKER_CONFIG=%q PATH=%q:"$PATH" HARBOR_TELEMETRY=0 LITELLM_LOCAL_MODEL_COST_MAP=True\n' "$state/config" "$state/bin" >"$state/env.sh"
