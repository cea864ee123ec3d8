FROM python:3.14-slim
RUN command -v git >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates; }
WORKDIR /opt/r2e-source
COPY pyproject.toml constraints.txt README.md LICENSE workspace.yaml ./
RUN pip install -q --no-cache-dir --constraint constraints.txt uv \
    && uv pip install -q --system --no-cache --compile-bytecode --constraint constraints.txt -r pyproject.toml --extra deploy
COPY verifier verifier
COPY dbt_like_sql dbt_like_sql
COPY r2e_assets r2e_assets
RUN uv pip install -q --system --no-cache --compile-bytecode --no-deps .
COPY deploy/dagster.yaml /opt/dagster/
ENV DAGSTER_HOME=/opt/dagster R2E_HOME=/data DAGSTER_DISABLE_TELEMETRY=1
