"""The ministack emulator, and stacks that `sam deploy` makes on it."""

import contextlib
import json
import re
import shutil

import yaml
from cfnlint.decode import cfn_yaml
from support import ENV, LAST_RELEASE, ROOT, TOOLS, Api, aws_client, eventually, free_port, is_listening, run, running


@contextlib.contextmanager
def ministack(folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    # Its functions inherit AWS_ENDPOINT_URL, and without one would call AWS itself.
    env = ENV | {"AWS_ENDPOINT_URL": url, "GATEWAY_PORT": str(port)}
    env |= {"BIND_HOST": "127.0.0.1", "MINISTACK_HOST": "127.0.0.1"}
    with (
        open(folder / "log", "w") as log,
        running(TOOLS / "ministack/bin/ministack", env=env, cwd=folder, stdout=log, stderr=log),
    ):
        eventually(lambda: is_listening(port))
        yield Cloud(url, folder)


class Cloud:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder
        path = f"{ENV['PATH']}:{TOOLS / 'ministack/bin'}"
        self.env = ENV | {"AWS_ENDPOINT_URL": url, "SAM_CLI_POLL_DELAY": "1", "PATH": path}
        self.today = folder / "today.yaml"

    def client(self, service):
        return aws_client(service, self.url)

    def deploy(self, name, *parameters):
        """Deploys what `sam build` made. Its functions are uploaded only once, as that is the slow part."""
        if not self.today.exists():
            run("sam", "package", "--resolve-s3", "--output-template-file", self.today, env=self.env, cwd=ROOT)
        return self.deploy_template(self.today, name, *parameters)

    def deploy_last_release(self, name, binaries=None):
        """Deploys the last release's template with its binaries, or else with functions that only fail."""
        template = json.loads(json.dumps(cfn_yaml.load(LAST_RELEASE / "template.yaml")))
        for resource in template["Resources"].values():
            if binary := resource.pop("Metadata", {}).get("BuildProperties", {}).get("Binary"):
                code = self.folder / name / binary
                code.mkdir(parents=True)
                shutil.copy(binaries / binary if binaries else shutil.which("false"), code / "bootstrap")
                resource["Properties"]["CodeUri"] = str(code)
        del template["Globals"]["Function"]["CodeUri"]
        (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(template))
        return self.deploy_template(self.folder / f"{name}.yaml", name)

    def deploy_template(self, template, name, *parameters):
        """With the example's settings, which must leave nothing to ask."""
        flags = ["--config-file", ROOT / "infra/samconfig.example.toml", "--region", "us-east-1", "--no-progressbar"]
        flags += ["--parameter-overrides", *parameters] if parameters else []
        run("sam", "deploy", "--template-file", template, "--stack-name", name, *flags, env=self.env, input="")
        return Stack(self, name)


class Stack(Api):
    """A deployed stack, and its API as an operator calls it."""

    def __init__(self, cloud, name):
        self.cloud, self.name, self.token = cloud, name, None
        formation = cloud.client("cloudformation")
        [stack] = formation.describe_stacks(StackName=name)["Stacks"]
        self.status = stack["StackStatus"]
        self.outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
        pages = formation.get_paginator("list_stack_resources").paginate(StackName=name)
        self.resources = {
            it["LogicalResourceId"]: it["PhysicalResourceId"] for it in pages.search("StackResourceSummaries")
        }
        api_id = re.match(r"https?://(\w+)\.", self.outputs["ApiUrl"]).group(1)
        super().__init__(f"{cloud.url}/_aws/execute-api/{api_id}/$default")

    def influx_url(self):
        api_id, stage = re.fullmatch(r"https://(\w+)\..*/(\w+)", self.outputs["InfluxUrl"]).groups()
        return f"{self.cloud.url}/_aws/execute-api/{api_id}/{stage}"

    def sign_in(self):
        self.token = self.token or run(ROOT / "scripts/token", self.name, env=self.cloud.env).stdout.strip()
        return self.token

    def send(self, method, path, body=None, headers=None):
        headers = {"Authorization": f"Bearer {self.sign_in()}", "Content-Type": "application/json"} | (headers or {})
        return super().send(method, path, body, headers)

    def smoke(self):
        return run(ROOT / "scripts/smoke", self.url, self.sign_in()).stdout
