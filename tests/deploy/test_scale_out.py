"""A backfill of 4 repositories × 2 pipelines on each engine ends with the same tasks as a run in one process."""

import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests

from r2e_assets.core.files import read_files
from r2e_assets.core.stage_records import STAGES
from tests.support.drive import generate, need
from tests.support.loopback import serving
from tests.support.repos import calc_repo
from tests.support.servers import free_port, listens, postgres, running, wait_for

ROOT = Path(__file__).parents[2]
PIPELINES = ["pr_diff", "commit_runtime"]
PROGRAMS = Path(sys.executable).parent


@pytest.fixture
def repos(tmp_path):
    """Their URLs, on a loopback git server."""
    made = {name: calc_repo(tmp_path / name, {"README.md": name}) for name in ("one", "two", "three", "four")}
    with serving(lambda request: made[request.path.split("/")[2]].answer_as_git_server(request)) as server:
        yield [f"{server.url}/team/{name}" for name in made]


def graphql(port, query, **variables):
    answer = requests.post(f"http://127.0.0.1:{port}/graphql", json={"query": query, "variables": variables}).json()
    return next(iter(answer["data"].values()))


def launch_backfill(port, repos, sandbox):
    """As the UI does it. Returns a function that gives the backfill's status, and its runs'."""
    (found,) = wait_for(
        lambda: graphql(port, "{repositoriesOrError {... on RepositoryConnection {nodes {name location {name}}}}}")[
            "nodes"
        ]
    )
    selector = {"repositoryName": found["name"], "repositoryLocationName": found["location"]["name"]}
    add = (
        "mutation($s: RepositorySelector!, $k: String!) {addDynamicPartition(repositorySelector: $s, "
        'partitionKey: $k, partitionsDefName: "repos") {__typename}}'
    )
    for repo in repos:
        assert graphql(port, add, s=selector, k=repo) == {"__typename": "AddDynamicPartitionSuccess"}
    parameters = {
        "assetSelection": [{"path": [stage]} for stage in STAGES],
        "partitionNames": [f"{pipeline}|{repo}" for repo in repos for pipeline in PIPELINES],
        "runConfigData": {
            "ops": {"raw_prs": {"config": {"sandbox": sandbox, "network": "offline", "options": {"limit": 5}}}}
        },
    }
    launch = (
        "mutation($p: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $p) {... on "
        "LaunchBackfillSuccess {backfillId} ... on Error {message}}}"
    )
    backfill = graphql(port, launch, p=parameters)["backfillId"]
    status = (
        "query($b: String!) {partitionBackfillOrError(backfillId: $b) {... on PartitionBackfill {status runs "
        "{status tags {key}}}}}"
    )
    return lambda: graphql(port, status, b=backfill)


def finished(progress):
    result = wait_for(lambda: (now := progress())["status"] != "REQUESTED" and now)
    assert result["status"] == "COMPLETED_SUCCESS", result
    return result["runs"]


def tasks_in(folder):
    return {name: content for name, content in read_files(folder).items() if "/" in name}


def in_one_process(repos, new_home):
    with new_home() as home:
        assert all(generate(repo, pipeline, {"strength": True}).task for repo in repos for pipeline in PIPELINES)
        return tasks_in(home.dataset)


def test_two_celery_workers_one_of_them_killed(tmp_path, home, repos, new_home):
    need("redis-server")
    shutil.copy(ROOT / "deploy/celery/dagster.yaml", tmp_path)
    redis, port = free_port(), free_port()
    with ExitStack() as stack:
        env = {
            **os.environ,
            "DAGSTER_HOME": str(tmp_path),
            "DAGSTER_POSTGRES_URL": f"postgresql+psycopg2://dagster@{stack.enter_context(postgres())}/dagster",
        }
        env |= dict.fromkeys(["CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"], f"redis://127.0.0.1:{redis}")

        def start(*command, port=None):
            return stack.enter_context(running(*command, port=port, env=env, cwd=tmp_path))

        start("redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", "", port=redis)
        start(PROGRAMS / "dagster-webserver", "-w", ROOT / "workspace.yaml", "-p", port, port=port)
        progress = launch_backfill(port, repos, "bubblewrap")
        start(PROGRAMS / "dagster-daemon", "run", "-w", ROOT / "workspace.yaml")
        worker = [PROGRAMS / "celery", "-A", "dagster_celery.app", "worker", "--disable-prefetch", "-c", 1, "-n"]
        doomed = start(*worker, "doomed")
        wait_for(lambda: list(home.partitions.glob("*/*/raw_prs.json")))
        start(*worker, "survivor")
        os.killpg(doomed.pid, signal.SIGKILL)  # midway through its first run
        runs = finished(progress)
    assert sorted(run["status"] for run in runs) == ["FAILURE", *["SUCCESS"] * 8]
    assert tasks_in(home.dataset) == in_one_process(repos, new_home)


@pytest.mark.compose
def test_the_compose_stack_and_its_docker_run_launcher(tmp_path, repos, new_home):
    """The stack as shipped, but on the host's network and Debian's Postgres: there may be no registry or bridge."""
    need("docker")
    name, port, data = f"r2e-test-{uuid.uuid4().hex[:8]}", free_port(), tmp_path / "data"
    data.mkdir()
    settings = (
        (ROOT / "deploy/dagster.yaml").read_text().replace("r2e_data", str(data)).replace("r2e:latest", "r2e-test")
    )
    (tmp_path / "dagster.yaml").write_text(settings)
    service = f"""
    image: r2e-test
    network_mode: host
    depends_on: !reset null
    volumes: ["{data}:/data", "{tmp_path}/dagster.yaml:/opt/dagster/dagster.yaml"]"""
    (tmp_path / "local.yaml").write_text(f"""services:
  daemon:{service}
  webserver:{service}
    build: {{network: host}}
    ports: !reset []
    command: dagster-webserver -w workspace.yaml -h 127.0.0.1 -p {port}
""")
    with postgres() as address:
        env = {**os.environ, "POSTGRES_PASSWORD": "none", "POSTGRES_ADDRESS": address, "R2E_RUN_NETWORK": "host"}
        shipped = ["docker", "compose", "-p", name, "-f", ROOT / "deploy/compose.yaml"]
        config = json.loads(subprocess.check_output([*shipped, "config", "--format", "json"], env=env))
        assert config["services"]["webserver"]["ports"][0]["host_ip"] == "127.0.0.1"
        compose = [*shipped, "-f", tmp_path / "local.yaml"]
        try:
            subprocess.run([*compose, "up", "-d", "--build", "webserver"], env=env, check=True)
            wait_for(lambda: listens(port))
            progress = launch_backfill(port, repos, "docker")
            subprocess.run([*compose, "up", "-d", "daemon"], env=env, check=True)
            runs = finished(progress)
        finally:
            subprocess.run([*compose, "logs", "--tail", "40"], env=env)
            subprocess.run([*compose, "down", "-v", "-t", "1"], env=env)
    assert [{"key": "docker/container_id"} in run["tags"] for run in runs] == [True] * 8
    assert tasks_in(data / "dataset") == in_one_process(repos, new_home)
