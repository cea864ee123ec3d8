{% for side in sides %}
cd /opt/env/deps/{{ side }}
CARGO_NET_OFFLINE=false cargo fetch --locked
cp Cargo.lock ../{{ side }}.lock
{% endfor %}
# This only warms the cache: the tests show whether the dependencies compile.
{% for manifest in packages %}
cargo test -q --no-run --tests {{ features }} --manifest-path {{ ("./" ~ manifest) | sh }} || true
{% endfor %}
# Cargo goes by time, and would take the empty programs for newer than the real source.
cargo clean -q --workspace 2>/dev/null ||
    cargo metadata --no-deps --format-version 1 | grep -oP '\{"name":"\K[^"]+(?=","version")' | xargs -n1 cargo clean -q -p
cd ..
rm -rf base head
