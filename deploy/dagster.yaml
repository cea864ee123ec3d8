telemetry:
  enabled: false
nux:
  enabled: false
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
run_launcher:
  module: dagster_docker
  class: DockerRunLauncher
  config:
    image: r2e:latest
    network:
      env: R2E_RUN_NETWORK
    env_vars: [DAGSTER_POSTGRES_URL, R2E_RUN_NETWORK, GITHUB_TOKEN, GITLAB_TOKEN, HF_TOKEN, ANTHROPIC_API_KEY]
    container_kwargs:
      auto_remove: true
      init: true
      # A run starts its sandboxes as sibling containers. The repositories' code never gets the socket.
      volumes: [/var/run/docker.sock:/var/run/docker.sock, "r2e_data:/data"]
# Each run uses every core of its machine.
concurrency:
  runs:
    max_concurrent_runs: 2
run_monitoring:
  enabled: true
# A run whose process died is launched again, and does only what is left.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false
