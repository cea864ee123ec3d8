telemetry:
  enabled: false
nux:
  enabled: false
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_RESULT_BACKEND
    default_queue: dagster
# As many as there are workers: each takes one run at a time, and uses every core for it.
concurrency:
  runs:
    max_concurrent_runs: 2
run_monitoring:
  enabled: true
  start_timeout_seconds: 86400  # with a worker gone, a launched run waits for another
# A run whose process died is launched again, and does only what is left.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false
