cp -r /lock/project /tmp/project
cd /tmp/project
# A lock that the repository has is kept, and only completed.
CARGO_HOME=/tmp/cargo CARGO_NET_OFFLINE=false CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS=fallback cargo update --workspace
cp Cargo.lock /logs/lock/
