# Dagster's webserver and daemon over Postgres. Each run is a container of its own; see docs/deployment.md.
name: r2e

x-r2e: &r2e
  image: r2e:latest
  restart: unless-stopped
  init: true
  environment:
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://dagster:${POSTGRES_PASSWORD:?choose a password}@${POSTGRES_ADDRESS:-postgres}/dagster
    R2E_RUN_NETWORK: ${R2E_RUN_NETWORK:-r2e_default}
    GITHUB_TOKEN: ${GITHUB_TOKEN:-}
    GITLAB_TOKEN: ${GITLAB_TOKEN:-}
    HF_TOKEN: ${HF_TOKEN:-}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
  volumes:
    - data:/data
    - /var/run/docker.sock:/var/run/docker.sock
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U dagster
      interval: 2s

  webserver:
    <<: *r2e
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: dagster-webserver -w workspace.yaml -h 0.0.0.0 -p 3000
    # The UI has no login, and whoever reaches it controls Docker.
    ports:
      - ${R2E_UI_ADDRESS:-127.0.0.1:3000}:3000

  daemon:
    <<: *r2e
    pull_policy: never
    command: dagster-daemon run -w workspace.yaml

volumes:
  postgres:
  # R2E_HOME. Runs mount it by its name, r2e_data.
  data:
