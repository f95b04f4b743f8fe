"""Describes the public surface of whichever Earmark is first on the path, so that two can be compared.

`offers` holds one line for each thing that a program may rely on. `requires` gives what a caller must
supply to each call or body, and `choices` the values of each closed list that a client decodes.
"""

import inspect
import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import msgspec
import typer

import earmark
from earmark.agent import drivers
from earmark.agent.settings import Settings
from earmark.cli.app import app
from earmark.cli.common import Exit


class Surface:
    def __init__(self):
        self.offers = set()
        self.requires = defaultdict(set)
        self.choices = defaultdict(set)

    def add_name(self, name, thing):
        self.offers.add(name)
        if not inspect.isclass(thing):
            self.add_signature(name, thing)
        elif issubclass(thing, Exception):
            self.add_signature(name, thing.__init__)
            self.offers |= {f"{name} is a {base.__name__}" for base in thing.__mro__}
            self.offers |= {f"{name}.{key} = {getattr(thing, key, None)}" for key in ("status", "code")}
        else:
            if issubclass(thing, msgspec.Struct):
                self.add_signature(name, thing)
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                if not method.startswith("_"):
                    self.add_signature(f"{name}.{method}", function)

    def add_signature(self, name, function):
        required = self.requires[name]
        self.offers.add(f"{name}()")
        for at, each in enumerate(inspect.signature(function).parameters.values()):
            self.offers.add(f"{name} takes {each.name}")
            if each.kind is each.POSITIONAL_OR_KEYWORD:
                self.offers.add(f"{name} takes {each.name} as argument {at}")
            if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                required.add(each.name)
            elif isinstance(each.default, str | int | float):
                self.offers.add(f"{name} has {each.name} = {each.default!r} by default")

    def add_command(self, name, command):
        required = self.requires[name]
        self.offers.add(name)
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            is_argument = each in arguments
            flags = [f"argument {arguments.index(each)}"] if is_argument else each.opts + each.secondary_opts
            for flag in flags:
                self.offers.add(f"{name} {flag}")
                self.offers |= {f"{name} {flag} {choice}" for choice in each.type_descriptor.choices or ()}
                if each.envvar:
                    self.offers.add(f"{name} {flag} from ${each.envvar}")
                if each.multiple or each.nargs == -1:
                    self.offers.add(f"{name} {flag}, repeated")
            if is_argument and each.nargs == -1:
                # It takes the next word too.
                self.offers.add(f"{name} argument {arguments.index(each) + 1}")
            if each.required:
                required.add(flags[0])
        for word, below in getattr(command, "commands", {}).items():
            self.add_command(f"{name} {word}", below)

    def add_routes(self, document):
        schemas = document["components"]["schemas"]
        for path, methods in document["paths"].items():
            for method, operation in methods.items():
                name = f"{method.upper()} {path}"
                self.offers.add(name)
                self.offers |= {f"{name} takes {each['name']}" for each in operation.get("parameters", ())}
                for content in operation.get("requestBody", {}).get("content", {}).values():
                    self.add_schema(f"{name} <- $", content["schema"], schemas)
                for status, response in operation["responses"].items():
                    for content in response.get("content", {}).values() if status.startswith("2") else ():
                        self.add_schema(f"{name} -> {status} $", content["schema"], schemas)

    def add_schema(self, name, schema, schemas, above=()):
        if (reference := schema.get("$ref")) is not None:
            if reference not in above:
                self.add_schema(name, schemas[reference.rpartition("/")[2]], schemas, (*above, reference))
            return
        self.offers.add(name)
        if " <- " in name:
            self.requires[name] |= set(schema.get("required", ()))
            self.offers |= {f"{name} = {choice}" for choice in schema.get("enum", ())}
        else:
            self.offers |= {f"{name} always has {key}" for key in schema.get("required", ())}
            if "enum" in schema:
                self.choices[name] |= set(schema["enum"])
        inner = [(f".{key}", value) for key, value in schema.get("properties", {}).items()]
        inner += [("", member) for member in schema.get("anyOf", ())]
        inner += [("[]", schema.get(key)) for key in ("items", "additionalProperties")]
        for step, value in inner:
            if isinstance(value, dict):
                self.add_schema(name + step, value, schemas, above)


def describe(openapi):
    surface = Surface()
    for module in (earmark, drivers):
        for name in module.__all__:
            surface.add_name(f"{module.__name__}.{name}", getattr(module, name))
    surface.add_signature("agent.toml", Settings)
    surface.add_command("earmark", typer.main.get_command(app))
    surface.add_routes(openapi)
    surface.offers |= {f"exit code {code.value} is {code.name}" for code in Exit}
    for source in Path(earmark.__file__).parent.rglob("*.py"):
        codes = re.findall(r'\bcode ?= ?"(\w+)"', source.read_text(encoding="utf-8"))
        surface.offers |= {f"error code {code}" for code in codes}
    return vars(surface)


if __name__ == "__main__":
    # These are the release's paths. Today's document is taken from a running server.
    from earmark.service import HANDLERS

    from earmark.api.native.openapi import document

    json.dump(describe(document(HANDLERS)), sys.stdout, default=sorted)
