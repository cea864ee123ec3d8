telemetry:
  enabled: false
nux:
  enabled: false
# Each run already uses every core.
concurrency:
  runs:
    max_concurrent_runs: 2
# Sandboxed output goes to the warehouse. Capturing this process's own would take over its terminal.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
