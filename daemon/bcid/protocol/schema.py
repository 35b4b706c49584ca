"""The protocol's JSON Schema. `python -m bcid.protocol.schema > docs/protocol.schema.json` renews the file."""

import json
from types import GenericAlias
from typing import Any, get_args

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from bcid.protocol import PROTOCOL_VERSION
from bcid.protocol.commands import AnyCommand
from bcid.protocol.events import EVENTS, Envelope, Status
from bcid.protocol.replies import REPLIES, ErrorReply

Schema = dict[str, Any]
COMMANDS = {
    kind: model
    for model in get_args(get_args(AnyCommand)[0])
    for kind in get_args(model.model_fields["type"].annotation)
}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def protocol_schema() -> Schema:
    """`$defs` has `command`, `reply` and `event`, and one entry a type, such as `reply.label` or `event.prediction`."""
    models = dict.fromkeys([*COMMANDS.values(), *REPLIES.values(), ErrorReply, Envelope, *EVENTS])
    # A dataclass takes a configuration only from a type around it.
    described = ConfigDict(use_attribute_docstrings=True)
    lists: dict[type, Any] = {model: GenericAlias(list, model) for model in models}
    adapters: list[Any] = [(model, "validation", TypeAdapter(lists[model], config=described)) for model in models]
    definitions = TypeAdapter.json_schemas(adapters, schema_generator=_Untitled)[1]["$defs"]

    def message(*parts: type, **constants: object) -> Schema:
        fixed = {name: {"const": value} for name, value in constants.items()}
        echo: Schema = {"id": {}} if "ok" in constants else {}
        return {"allOf": [_ref(part.__name__) for part in parts], "properties": fixed | echo, "required": list(fixed)}

    groups = {
        "command": {kind: message(model, type=kind) for kind, model in COMMANDS.items()},
        "reply": {
            **{kind: message(model, ok=True) for kind, model in REPLIES.items()},
            "status": message(Envelope, Status, ok=True, type=Status.type),
            "error": message(ErrorReply, ok=False),
        },
        "event": {event.type: message(Envelope, event, type=event.type) for event in EVENTS},
    }
    for group, messages in groups.items():
        definitions[group] = {"anyOf": [_ref(f"{group}.{kind}") for kind in messages]}
        definitions |= {f"{group}.{kind}": schema for kind, schema in messages.items()}
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": f"bcid protocol {PROTOCOL_VERSION}",
        "anyOf": [_ref(group) for group in groups],
        "$defs": definitions,
    }


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


if __name__ == "__main__":
    print(json.dumps(protocol_schema(), indent=1))
