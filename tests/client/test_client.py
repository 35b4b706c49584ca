import ast
import subprocess
import sys
import time

import pylsl
import pytest
import zmq
import zmq.auth
from bcid import client as client_module
from bcid.client import BcidError, Client
from bcid.protocol.codec import MAX_COMMAND_BYTES
from support import ROOT
from support.live import KILL
from support.puppet import Puppet


@pytest.fixture
def puppet():
    made = Puppet()
    yield made
    made.close()


def next_event(client, kind, **fields):
    return next(event for event in client.listen(60) if {"type": kind, **fields}.items() <= event.items())


def test_any_clock_is_mapped_within_a_millisecond_and_commands_outlast_a_restart(daemon):
    it, shift = daemon().start(), 0.0
    outlet = it.plug_in()
    with Client(it.commands, it.events_address, clock=lambda: pylsl.local_clock() + shift, timeout=30) as client:
        for shift in (0.0, 1.8e9, -1e6, 0.25):
            now = pylsl.local_clock()
            trial_id = client.trial(now + shift)
            outlet.play(None, max(now - outlet.now, 0) + 1.5)
            event = next(event for event in client.listen(60) if event.get("trial_id") == trial_id)
            assert event["onset"] == pytest.approx(now, abs=1e-3)
        client.trial(outlet.now + shift, trial_id=0)
        outlet.play("left", 1.5)
        next_event(client, "prediction", trial_id="0")
        client.pending()

        it.stop(KILL)
        sent = [client.label(0, "left"), client.undo(0), client.label(0, "right")]
        assert not any(future.done() for future in sent)
        it.launch()
        assert [future.result(60)["n_labels"] for future in sent] == [1, 0, 1]
        next_event(client, "daemon_restarted")

        client.session()
        refused = client.label(0, "left")
        assert next_event(client, "command_failed")["code"] == refused.exception().code == "conflict"


def test_it_follows_a_jump_of_the_daemons_clock_while_the_caller_keeps_python_busy(puppet):
    with Client(*puppet.addresses) as client:
        for puppet.offset in (500.0, -500.0):
            deadline = time.monotonic() + 30
            while abs(client.offset - puppet.offset) > 1e-3:
                assert time.monotonic() < deadline


def test_nothing_waits_for_a_silent_daemon_and_no_label_is_lost_in_silence(puppet):
    client = Client(*puppet.addresses)
    futures = [client.label(client.trial(), "left") for _ in range(1500)]
    assert {event["type"] for event in client.events()} <= {"status"}
    assert not any(future.done() for future in futures)
    client.timeout = 0.1
    with pytest.raises(TimeoutError, match="did not answer"):
        client.status()
    with pytest.raises(TimeoutError, match="did not acknowledge"):
        client.close()


def test_a_call_that_waits_tries_again_and_ends_with_the_last_refusal(puppet):
    busy = {"ok": False, "error": {"code": "busy", "message": ""}}
    puppet.answer = lambda command: {"ok": True} if len(puppet.heard) == 2 else busy
    with Client(*puppet.addresses, timeout=30) as client:
        assert client.mode("frozen")["ok"]
        client.timeout = 1
        with pytest.raises(BcidError, match="busy"):
            client.mode("frozen")


def test_what_could_never_be_answered_is_refused_at_once(puppet):
    assert client_module.MAX_COMMAND_BYTES == MAX_COMMAND_BYTES
    with Client(*puppet.addresses) as client:
        with pytest.raises(BcidError, match="too_large"):
            client.selection([f"{number:0100}" for number in range(1000)])
        with pytest.raises(ValueError):
            client.trial(float("nan"))


def test_wrong_addresses_and_keys_get_clear_errors(puppet, tmp_path):
    public, secret = zmq.auth.create_certificates(tmp_path, "one")
    with pytest.raises(ValueError, match="tcp://HOST:PORT"):
        Client("nonsense", puppet.addresses[1])
    for keys in ({"server_key": public}, {"client_key": secret}, {"server_key": public, "client_key": public}):
        with pytest.raises(ValueError, match="key_secret"):
            Client(*puppet.addresses, **keys)
    with pytest.raises(TimeoutError, match="keys right"):
        Client(*puppet.addresses, timeout=0.3, server_key=public, client_key=secret)


def test_a_script_that_just_ends_still_delivers_its_label_and_imports_nothing_heavy(puppet):
    puppet.answer = lambda command: len(puppet.heard) > 1 and {"ok": True}
    script = "import sys; from bcid.client import Client; Client(*sys.argv[1:]).label('t', 'left'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, *puppet.addresses], text=True).split()
    assert len(puppet.heard) == 2
    assert "zmq" in modules and not {"mne", "scipy", "numpy", "pylsl", "pydantic"}.intersection(modules)


def test_its_syntax_is_that_of_python_3_8():
    ast.parse((ROOT / "daemon/bcid/client.py").read_text(), feature_version=(3, 8))
