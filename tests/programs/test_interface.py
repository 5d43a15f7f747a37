"""The interface that the last release documents, and the template's watch over its functions."""

import json
import re

from cfnlint.decode import cfn_yaml
from interface import demands, interface
from support import LAST_RELEASE, ROOT


def test_the_last_release_s_routes_fields_flags_and_parameters_all_still_exist():
    released = set((LAST_RELEASE / "interface.txt").read_text().splitlines())
    today = interface(json.loads((ROOT / "docs/openapi.json").read_text()), ROOT / "template.yaml")
    # A summary always has these unless it is given `stat`, which OpenAPI cannot say.
    by_default = {line for line in released if "/summary: always has 200.items[].fields[]." in line}
    assert sorted(released - demands(released) - by_default - today) == []
    new_demands = demands(today) - released
    assert sorted(line for line in new_demands if f"{line.split(': ')[0]}: exists" in released) == []


def test_every_function_that_runs_by_itself_has_its_alarms():
    resources = cfn_yaml.load(ROOT / "template.yaml")["Resources"]
    alarms = [it["Properties"] for it in resources.values() if it["Type"] == "AWS::CloudWatch::Alarm"]
    watched = {(alarm["Dimensions"][0]["Value"].get("Ref"), alarm["MetricName"]) for alarm in alarms}
    needed = set()
    for name, resource in resources.items():
        for event_name, event in resource.get("Properties", {}).get("Events", {}).items():
            if event["Type"] == "Schedule":
                needed.add((name, "Errors"))
            else:
                needed |= {(name, "IteratorAge"), (name, "DestinationDeliveryFailures")}
                counts = ("Polled", "FailedInvoke", "Dropped", "OnFailureDestinationDelivered")
                needed |= {(name + event_name, f"{count}EventCount") for count in counts}
    assert needed and sorted(needed - watched) == []


def test_the_api_is_deployed_after_the_functions_that_must_understand_its_items():
    api = json.dumps(cfn_yaml.load(ROOT / "template.yaml")["Resources"]["ApiFunction"]["Properties"])
    names = ("Archiver", "Compactor", "Purger", "Rebalancer", "Matcher", "Eraser")
    assert [name for name in names if f"{name}Function" not in api] == []


def test_the_gateway_stays_within_an_account_s_limits_trusts_the_pool_and_logs_why_it_failed():
    template = cfn_yaml.load(ROOT / "template.yaml")
    stage, pool, authorizer = (template["Resources"][it]["Properties"] for it in ("Stage", "UserPool", "Authorizer"))
    for limit in stage["DefaultRouteSettings"].values():
        assert template["Parameters"][limit["Ref"]]["MaxValue"] <= 5_000
    assert "$context.integrationErrorMessage" in json.loads(stage["AccessLogSettings"]["Format"]).values()
    host = {"ORIGINAL": "cognito-idp", "UPDATED": "issuer-cognito-idp"}[pool["IssuerConfiguration"]["Type"]]
    assert f"https://{host}." in str(authorizer["JwtConfiguration"]["Issuer"])


def test_the_senders_gateway_passes_bytes_and_has_the_other_s_log_limits_and_alarm():
    resources = {name: it.get("Properties") for name, it in cfn_yaml.load(ROOT / "template.yaml")["Resources"].items()}
    assert resources["InfluxApi"]["BinaryMediaTypes"] == ["*/*"]
    http, rest = resources["Stage"], resources["InfluxStage"]
    assert http["DefaultRouteSettings"].items() <= rest["MethodSettings"][0].items()
    logs = [http["AccessLogSettings"], rest["AccessLogSetting"]]
    assert logs[0]["DestinationArn"] == logs[1]["DestinationArn"]
    assert json.loads(logs[0]["Format"]).keys() - {"authorizer_error"} == json.loads(logs[1]["Format"]).keys()
    assert resources["InfluxServerErrorsAlarm"]["Dimensions"][0]["Value"] == resources["InfluxApi"]["Name"]


def test_the_archive_keeps_old_versions_for_35_days_and_no_function_can_delete_one():
    resources = cfn_yaml.load(ROOT / "template.yaml")["Resources"]
    bucket = resources["ArchiveBucket"]["Properties"]
    rules = [rule for rule in bucket["LifecycleConfiguration"]["Rules"] if "NoncurrentVersionExpiration" in rule]
    days = {rule.get("Prefix", ""): rule["NoncurrentVersionExpiration"]["NoncurrentDays"] for rule in rules}
    assert (bucket["VersioningConfiguration"]["Status"], days) == ("Enabled", {"": 35, "matches/": 1})
    roles = str([it for it in resources.values() if it["Type"] == "AWS::IAM::Role"])
    assert set(re.findall(r"s3:[\w*]+", roles)) == {"s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:ListBucket"}
