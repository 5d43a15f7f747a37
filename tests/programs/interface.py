"""What programs may rely on, as a set of lines: routes, parameters, fields, flags and the template's inputs."""

import re

from cfnlint.decode import cfn_yaml
from support import BINARIES, run


def interface(openapi, template_file):
    commands = [line for program in ("evenkeel", "evenkeel-salt") for line in flags([program])]
    return {*routes(openapi), *commands, *template_lines(cfn_yaml.load(template_file))}


def demands(lines):
    """The lines that say what a caller must give. A new one on an old route or command breaks callers."""
    return {line for line in lines if " needs " in line}


def routes(openapi):
    def fields(schema, path, role):
        while "$ref" in schema:
            schema = openapi["components"]["schemas"][schema["$ref"].rsplit("/", 1)[1]]
        verb = "takes" if role == "needs" else "answers"
        kinds = schema.get("type", [])
        yield from (f"{verb} {path} as {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
        yield from (f"{verb} {path} = {value}" for value in schema.get("enum", []))
        yield from (f"{role} {path}.{name}" for name in schema.get("required", []))
        parts = [(f"{path}.{name}", part) for name, part in schema.get("properties", {}).items()]
        parts += [(path, part) for word in ("oneOf", "anyOf", "allOf") for part in schema.get(word, [])]
        parts += [(f"{path}[]", schema[word]) for word in ("items", "additionalProperties") if schema.get(word)]
        for inner, part in parts:
            yield from fields(part, inner, role)

    def operation_lines(operation):
        yield "exists"
        for parameter in operation.get("parameters", []):
            yield f"takes {parameter['in']} {parameter['name']}"
            if parameter.get("required"):
                yield f"needs {parameter['in']} {parameter['name']}"
        for content in operation.get("requestBody", {}).get("content", {}).values():
            yield from fields(content["schema"], "body", "needs")
        for status, answer in operation["responses"].items():
            if "$ref" not in answer:
                yield f"answers {status}"
                for content in answer.get("content", {}).values():
                    yield from fields(content["schema"], status, "always has")

    for path, item in openapi["paths"].items():
        for method, operation in item.items():
            yield from (f"{method.upper()} {path}: {line}" for line in operation_lines(operation))
    yield from (f"errors: {line}" for line in fields({"$ref": "/Problem"}, "problem", "always has"))


def flags(command):
    text, name = run(BINARIES / command[0], *command[1:], "-h").stdout, " ".join(command)
    yield f"{name}: exists"
    usage = re.sub(r"<[^>]*\|[^>]*>", "", re.search(r"Usage: (.*)", text).group(1))
    yield from (f"{name}: needs {flag}" for flag in re.findall(r"--[\w-]+", usage))
    # An option's help may wrap, so its entry runs to the next option or blank line.
    for short, flag, rest in re.findall(
        r"^ {2,6}(-\w, )?(--[\w-]+)(.*?)(?=^ {2,6}-|^$|\Z)", text, re.MULTILINE | re.DOTALL
    ):
        yield from (f"{name}: takes {spelling}" for spelling in (flag, short[:2]) if spelling)
        # A default that is described in words is not matched, so the words may change.
        notes = re.findall(r"\[(default|env|possible values): ((?:[^]= ]|(?<=,) )*)[]=]", " ".join(rest.split()))
        yield from (f"{name}: {flag} {kind} {value}" for kind, values in notes for value in values.split(", "))
    if listed := re.search(r"^Commands:\n(.*?)^$", text, re.MULTILINE | re.DOTALL):
        for subcommand in set(re.findall(r"^  (\w\S*)", listed.group(1), re.MULTILINE)) - {"help"}:
            yield from flags([*command, subcommand])


def template_lines(template):
    yield "template: exists"
    for name, parameter in template["Parameters"].items():
        yield f"template: takes {name} as {parameter['Type']}"
        yield (
            f"template: {name} default {parameter['Default']!r}"
            if "Default" in parameter
            else f"template: needs {name}"
        )
        yield from (f"template: {name} allows {value}" for value in parameter.get("AllowedValues", []))
    yield from (f"template: outputs {name}" for name in template["Outputs"])
    # CloudFormation replaces a resource whose logical id changes, and these hold data.
    yield from (f"template: keeps {name}" for name, it in template["Resources"].items() if "DeletionPolicy" in it)
