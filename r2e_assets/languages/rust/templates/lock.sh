cp -r /lock/project /tmp/project
cd /tmp/project
export CARGO_HOME=/tmp/cargo CARGO_NET_OFFLINE=false CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS=fallback
# Cargo has the bound on the date from 1.94, and only as an unstable option.
if [[ ! -e Cargo.lock && $(cargo generate-lockfile --help) == *--publish-time* ]]; then
    RUSTC_BOOTSTRAP=1 cargo generate-lockfile -Z unstable-options --publish-time {{ year }}-12-31T23:59:59Z
fi
# A lock that the repository has is kept, and only completed.
cargo update --workspace
cp Cargo.lock /logs/lock/
