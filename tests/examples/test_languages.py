"""One set of tests for every language's client, against a scripted daemon and a real one.

Each driver reads a JSON step a line. It hands all the step's `commands` to its client at once, and prints their replies
and then the next `event` of the given type. With `timeout`, it is the last step, and a lost label must end in an error.
"""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from support import ROOT
from support.puppet import Puppet
from support.rooms import running_room

EXAMPLES, DRIVERS = ROOT / "examples", Path(__file__).with_name("drivers")
JEROMQ = Path("/usr/share/java/jeromq.jar")
HAS_NODE = shutil.which("node") and (EXAMPLES / "node/node_modules/zeromq").is_dir()
NEEDS_NODE = "needs Node, and `npm install --prefix examples/node`"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def can_run(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def python(folder, program=sys.executable):
    if not can_run(program, "-c", "import zmq"):
        pytest.skip(f"needs {program} with pyzmq on the PATH")
    shutil.copy(ROOT / "daemon/bcid/client.py", folder)
    driver = shutil.copy(DRIVERS / "driver.py", folder)
    return lambda words: [program, driver, *words]


def node(folder):
    if not HAS_NODE:
        pytest.skip(NEEDS_NODE)
    return lambda words: ["node", DRIVERS / "driver.mjs", *words]


def octave(folder, setup="pkg load zeromq"):
    if not can_run("octave-cli", "--eval", setup):
        pytest.skip(f"needs an Octave that can run `{setup}`")

    def command(words):
        commands, events, *keys = (f"'{word}'" for word in words)
        client = f"BcidClient({', '.join([commands, events, '@time', *keys])})"
        return ["octave-cli", "--eval", f"{setup}; addpath('{EXAMPLES}', '{DRIVERS}'); driver({client})"]

    return command


def csharp(folder):
    if not (shutil.which("dotnet") and os.environ.get("NETMQ_DIR")):
        pytest.skip("needs dotnet, and NETMQ_DIR naming a folder with NetMQ, its dependencies and Newtonsoft.Json")
    for source in (EXAMPLES / "BcidClient.cs", DRIVERS / "Driver.cs", DRIVERS / "Driver.csproj"):
        shutil.copy(source, folder)
    run("dotnet", "build", "--source", folder, "--output", "out", "--disable-build-servers", cwd=folder)
    return lambda words: ["dotnet", folder / "out/Driver.dll", *words]


LANGUAGES = {
    "python": python,
    "python3.8": lambda folder: python(folder, "python3.8"),
    "node": node,
    "octave": octave,
    "octave-jeromq": lambda folder: octave(folder, f"javaaddpath('{JEROMQ}'); javaObject('org.zeromq.ZMsg')"),
    "csharp": csharp,
}


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """By language, what starts its driver. Each is built once."""
    made = {}

    def command(language, words):
        if language not in made:
            made[language] = LANGUAGES[language](tmp_path_factory.mktemp("driver"))
        return made[language](words)

    return command


@contextmanager
def driven(command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as driver:

        def send(*commands, **step):
            print(json.dumps({"commands": commands, **step}), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        try:
            yield send
        finally:
            driver.kill()


@pytest.fixture(scope="module", params=LANGUAGES)
def scripted(request, commands):
    with closing(Puppet()) as puppet, driven(commands(request.param, puppet.addresses)) as send:
        yield puppet, send


@pytest.fixture
def script(scripted):
    """Gives `send`, and the commands that were heard. The first of them get the given errors, or silence for None."""
    puppet, send = scripted

    def begin(*errors, session="first"):
        heard, left = [], list(errors)

        def answer(command):
            heard.append(command)
            if left and (code := left.pop(0)) != "ok":
                return code and {"ok": False, "error": {"code": code, "message": "scripted"}}
            known = {"trial_id": command["trial_id"]} if command["type"] == "trial" else {}
            return {"ok": True, "profile": "p", "session": session, **known}

        puppet.answer = answer
        return send, heard

    return begin


def about(trial_id, *kinds):
    fields = {"label": {"label": "left"}, "trial": {"onset": "now"}}
    return [{"type": kind, "trial_id": trial_id, **fields.get(kind, {})} for kind in kinds]


def distinct(heard):
    """Without the repeats in a row, of which a slow machine makes more."""
    return [command for command, before in zip(heard, [None, *heard], strict=False) if command != before]


def test_a_label_is_sent_until_it_is_taken_and_never_after_its_undo(script):
    send, heard = script("not_ready", None, "busy", "storage")
    assert [reply["ok"] for reply in send(*about("a", "label", "undo"))] == [True, True]
    send({"type": "status"})
    assert [command["type"] for command in distinct(heard)] == ["label", "undo", "status"] and len(heard) >= 7


def test_a_trial_and_a_session_are_one_however_often_they_are_sent(script):
    for command, key in (({"type": "trial", "onset": "now"}, "trial_id"), ({"type": "session"}, "token")):
        send, heard = script("busy")
        send(command), send(command)
        first, second = distinct(heard)
        assert heard[0] == heard[1] and first[key] != second[key]


def test_a_mode_never_overtakes_the_one_before(script):
    send, heard = script("storage")
    send(*({"type": "mode", "mode": mode} for mode in ("frozen", "practice")))
    assert [command["mode"] for command in distinct(heard)] == ["frozen", "practice"]


def test_a_label_waits_for_its_trial_and_names_its_session_after_the_person_has_changed(script):
    send, heard = script("busy")
    send(*about("b", "trial", "label"))
    assert [(command["type"], command.get("session")) for command in distinct(heard)][1:] == [("label", "first")]
    send, heard = script(session="second")
    send({"type": "session"}), send(*about("b", "undo"))
    assert heard[-1]["session"] == "first"


def test_an_id_of_two_sessions_names_the_one_that_asks_or_neither(script, scripted):
    for session in ("first", "second"):
        send, heard = script(session=session)
        send(*about("c", "trial"))
    send(*about("c", "label"))
    assert "session" not in heard[-1]
    scripted[0].events.append({"type": "label_request", "trial_id": "c", "session": "second"})
    send({"type": "status"}, event="label_request"), send(*about("c", "label"))
    assert heard[-1]["session"] == "second"


def test_trials_name_their_person_after_a_restart_and_until_another_is_chosen(script, scripted):
    send, heard = script(session="own")

    def profile_after(*sessions):
        for run, session in sessions:
            status = {"run": run, "session": session, "profile": session, "session_state": "configured"}
            scripted[0].events.append({"type": "status", **status})
        scripted[0].events.append({"type": (fence := f"model_{uuid.uuid4().hex}"), "run": run})
        send({"type": "status"}, event=fence), send({"type": "trial"})
        return heard[-1].get("profile")

    send({"type": "session"})
    assert profile_after(("one", "own"), ("two", "restarted")) == "p"
    assert profile_after(("two", "own"), ("two", "chosen elsewhere")) is None


def test_a_refused_label_is_reported_and_holds_nothing_up(script):
    send, _ = script("conflict")
    refused, undone = send(*about("d", "label", "undo"))
    assert refused == {"error": "conflict"} and undone["ok"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_label_that_is_never_taken_ends_in_an_error_that_names_it(commands, language):
    with closing(Puppet()) as puppet:
        puppet.answer = lambda command: {"ok": False, "error": {"code": "storage", "message": ""}}
        step = json.dumps({"commands": about("the-lost-one", "label"), "timeout": 0.1}) + "\n"
        done = subprocess.run(commands(language, puppet.addresses), input=step, capture_output=True, text=True)
    assert done.returncode and "did not acknowledge" in done.stderr and "the-lost-one" in done.stderr


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """With CURVE, as the scripted daemon has none."""
    with running_room(tmp_path_factory.mktemp("keys"), curve=True) as made:
        yield made


@pytest.mark.parametrize("language", [each for each in LANGUAGES if "jeromq" not in each])  # Debian's has no CURVE.
def test_a_real_daemon_takes_an_early_label_its_undo_and_another(room, commands, language):
    before = room[0].status()["n_labels"]
    with driven(commands(language, room[1])) as send:
        trial, *replies, event = send(*about(uuid.uuid4().hex, "trial", "label", "undo", "label"), event="prediction")
    assert [reply["n_labels"] - before for reply in replies] == [1, 0, 1] and room[0].status()["n_labels"] == before + 1
    assert event["trial_id"] == trial["trial_id"] and 0 < event["time"] - event["onset"] < 6


@pytest.mark.skipif(not HAS_NODE, reason=NEEDS_NODE)
def test_the_node_client_by_itself_labels_a_trial(room):
    prediction, reply = map(json.loads, run("node", EXAMPLES / "node/client.mjs", *room[1]).splitlines())
    assert prediction["type"] == "prediction" and reply["n_labels"] == room[0].status()["n_labels"]


@pytest.mark.skipif(not os.environ.get("PSYCHOPY_PYTHON"), reason="needs a display, and PSYCHOPY_PYTHON")
def test_psychopy(room, tmp_path):
    options = dict(zip(("commands", "events", "server_key", "client_key"), room[1], strict=False))
    pipeline = (EXAMPLES / "psychopy_task.py").read_text().replace("N_TRIALS = 20", "N_TRIALS = 6")
    (tmp_path / "task.py").write_text(pipeline.replace("Client(clock", f"Client(**{options}, clock"))
    shutil.copy(ROOT / "daemon/bcid/client.py", tmp_path)
    room[0].session()
    run(os.environ["PSYCHOPY_PYTHON"], tmp_path / "task.py")
    tally = room[0].status()["sitting"]
    assert tally["n_trials"] == 6 and tally["n_labels"] == tally["n_asked"] > 0
