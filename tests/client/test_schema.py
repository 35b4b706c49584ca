import json
import re
from dataclasses import fields

import pydantic
import pytest
from bcid.protocol.events import EVENTS, Envelope
from bcid.protocol.replies import REPLIES
from bcid.protocol.schema import COMMANDS, protocol_schema
from jsonschema import Draft202012Validator
from packaging.version import Version
from support import ROOT, wait_for

SCHEMA = json.loads((ROOT / "docs/protocol.schema.json").read_text())


def validator(name):
    """Stricter than a client should be: a field that the schema lacks is an error."""
    return Draft202012Validator({"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{name}", "unevaluatedProperties": False})


@pytest.mark.skipif(Version(pydantic.VERSION) < Version("2.13"), reason="an older pydantic words it otherwise")
def test_the_committed_schema_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    assert protocol_schema() == SCHEMA, "run `make docs`"


@pytest.mark.parametrize(
    "message",
    [{}, {"type": "trial", "onst": 1}, {"type": "label", "trial_id": "t"}, {"ok": False}, {"type": "prediction"}],
)
def test_the_schema_refuses_wrong_messages(message):
    assert not Draft202012Validator(SCHEMA).is_valid(message)


def test_the_specification_names_every_type_field_and_error_code():
    source = "".join(path.read_text() for path in (ROOT / "daemon/bcid").rglob("*.py"))
    names = {name for model in COMMANDS.values() for name in model.model_fields}
    names |= {field.name for model in (Envelope, *EVENTS, *REPLIES.values()) for field in fields(model)}
    entries = (entry.get("properties", {}) for entry in SCHEMA["$defs"].values())
    names -= {name for entry in entries for name, field in entry.items() if "description" in field}
    names |= {*COMMANDS, *(event.type for event in EVENTS), *re.findall(r'(?:Refusal|Rejection)\(\s*"(\w+)"', source)}
    assert names - set(re.findall(r"`(\w+)`", (ROOT / "docs/protocol.md").read_text())) == set()


def test_every_message_of_a_live_daemon_fits(daemon):
    it = daemon(gate={"threshold": 0.0}, trial={"every": 0.5}, control={"threshold": 0.5, "dwell": 0}).start()
    outlet, used = it.plug_in(), set()

    def ask(kind, **given):
        validator(f"command.{kind}").validate({"type": kind, "id": 7, **given})
        reply = it.ask(kind, id=7, **given)
        validator(f"reply.{kind}").validate(reply)
        used.add(kind)
        return reply

    session = ask("session", profile="p1")["session"]
    outlet.catch_up()
    for seed, side in enumerate(["left", "right"] * 8):
        it.trial(side, seed, label=side)
    for name in ("finish", "cancel"):
        ask("selection", selection_id=name, options=["left", "right"], confidence=1)
        it.trial("left", selection_id=name)
        ask(name, selection_id=name)
    ask("trial", trial_id="missed", onset=outlet.now - 0.25)
    outlet.now += 2
    trial_id = it.trial("left")["trial_id"]
    wait_for(lambda: ask("pending")["requests"])
    assert ask("review")["trials"] and ask("suggest", n=2)["scores"]
    ask("label", trial_id=trial_id, label="left")
    ask("undo", trial_id=trial_id)
    ask("skip", trial_id=trial_id)
    ask("infer", selection_id="finish", weights={"left": 0.2})
    ask("discard", selection_id="cancel")
    ask("save_text", session=session, text_id="t", revision=1, text="HI")
    assert ask("texts", session=session)["texts"] == ["HI"]
    ask("mode", mode="frozen")
    ask("mute", seconds=0.1)
    for kind in ("status", "settings", "clock", "signal", "profiles", "reload"):
        ask(kind)
    validator("reply.error").validate(it.ask("dance", id="x"))
    assert used == set(COMMANDS) == set(REPLIES)
    for kind in (event.type for event in EVENTS):
        it.expect(kind)
        for event in [event for event in it.events if event["type"] == kind][:10]:
            validator(f"event.{kind}").validate(event)
