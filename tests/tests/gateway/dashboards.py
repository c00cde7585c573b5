"""Prints each field of the given dashboards that Grafana's models drop or do not allow."""

import enum
import json
import sys
import typing

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard


def dropped(ours, theirs, path):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key, value in ours.items():
            yield from dropped(value, theirs.get(key), f"{path}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from dropped(*pair, f"{path}[{index}]")
    elif ours != theirs:
        yield f"{path}: {ours!r} is read as {theirs!r}"


def not_allowed(model, path):
    if isinstance(model, list):
        for index, item in enumerate(model):
            yield from not_allowed(item, f"{path}[{index}]")
    elif hasattr(model, "to_json"):
        for name, hint in typing.get_type_hints(type(model)).items():
            value = getattr(model, name)
            for kind in (hint, *typing.get_args(hint)):
                if isinstance(kind, enum.EnumType) and value is not None and value not in [it.value for it in kind]:
                    yield f"{path}.{name}: {value!r} is no {kind.__name__}"
            yield from not_allowed(value, f"{path}.{name}")


register_default_plugins()
for file in sys.argv[1:]:
    with open(file) as text:
        dashboard = json.load(text)
    model = Dashboard.from_json(dashboard)
    for problem in [*dropped(dashboard, json.loads(JSONEncoder().encode(model)), file), *not_allowed(model, file)]:
        print(problem)
