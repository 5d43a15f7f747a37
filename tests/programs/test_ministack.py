"""`sam deploy` to ministack, and the Rust tests on its DynamoDB."""

import json
import re

import pytest
from support import ENV, EVENKEEL, ROOT, TOOLS, eventually, free_port, is_listening, run, running


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("ministack")
    url = f"http://127.0.0.1:{port}"
    # Its functions inherit AWS_ENDPOINT_URL, and without one would call AWS itself.
    env = ENV | {"AWS_ENDPOINT_URL": url, "GATEWAY_PORT": str(port)}
    env |= {"BIND_HOST": "127.0.0.1", "MINISTACK_HOST": "127.0.0.1"}
    with (
        open(folder / "log", "w") as log,
        running(TOOLS / "ministack/bin/ministack", env=env, cwd=folder, stdout=log, stderr=log),
    ):
        eventually(lambda: is_listening(port))
        yield url


def deploy(env, name, *parameters):
    overrides = ["--parameter-overrides", *parameters] if parameters else []
    flags = ["--resolve-s3", "--capabilities", "CAPABILITY_IAM", "--no-progressbar", *overrides]
    run("sam", "deploy", "--stack-name", name, *flags, env=env, cwd=ROOT)
    [stack] = json.loads(run("aws", "cloudformation", "describe-stacks", "--stack-name", name, env=env).stdout)[
        "Stacks"
    ]
    assert stack["StackStatus"] == "CREATE_COMPLETE"
    return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


def test_a_deployed_stack_makes_a_match_and_a_second_fits_beside_it(endpoint):
    path = f"{ENV['PATH']}:{TOOLS / 'ministack/bin'}"
    env = ENV | {"AWS_ENDPOINT_URL": endpoint, "SAM_CLI_POLL_DELAY": "1", "PATH": path}
    first = deploy(env, "first")
    token = run(ROOT / "scripts/token", "first", env=env).stdout.strip()
    api_id = re.match(r"https?://(\w+)\.", first["ApiUrl"]).group(1)
    smoke = run(ROOT / "scripts/smoke", f"{endpoint}/_aws/execute-api/{api_id}/$default", token)
    assert "the stream makes the match" in smoke.stdout
    assert (
        json.loads(run(EVENKEEL, "replay", "--json", "--settings", first["Settings"], env=env).stdout)["batches"] == 0
    )

    own_issuer = ["JwtIssuer=https://issuer.example", "JwtAudience=api", "CorsOrigins=https://app.example"]
    second = deploy(env, "second", *own_issuer)
    assert "UserPoolId" not in second
    assert not set(first.values()) & set(second.values())


def test_the_application_tests_pass_on_a_second_engine(endpoint):
    env = ENV | {"EVENKEEL_TEST_DYNAMODB_ENDPOINT": endpoint}
    # These test the checker, the embedded engine's folders, S3's objects and arithmetic, or repeat one test's
    # requests many times, so a second engine would add only time.
    names = ["the_checker_catches", "data_folder", "damage::", "rollups_and_readings"]
    names += [
        "very_many_deleted",
        "many_days_are",
        "can_die_at_any_step",
        "wherever_sealing",
        "a_fault_at_any_step",
        "a_page_of_large",
        "counts_say_when",
        "the_same_random_calls",
        "under_every_fault",
    ]
    skips = [f"--skip={name}" for name in names]
    done = run("cargo", "test", "--workspace", "--test", "system", "--", *skips, env=env, cwd=ROOT)
    assert re.search(r"test result: ok\. \d{2,} passed; 0 failed; 0 ignored", done.stdout)
