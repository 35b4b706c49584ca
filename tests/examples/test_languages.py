"""Each language's client announces a trial, hears its prediction and labels it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT
from support.rooms import running_room

EXAMPLES, HERE = ROOT / "examples", Path(__file__).parent
JEROMQ = Path("/usr/share/java/jeromq.jar")


@pytest.fixture(scope="module", params=["plain", "curve"])
def room(request, tmp_path_factory):
    with running_room(tmp_path_factory.mktemp("keys"), request.param == "curve") as made:
        yield made


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check(room, *command):
    before = room[0].status()["n_labels"]
    prediction, reply = map(json.loads, run(*command).splitlines())
    assert prediction["type"] == "prediction" and 0 < prediction["time"] - prediction["onset"] < 6
    assert reply["n_labels"] == room[0].status()["n_labels"] == before + 1


@pytest.mark.skipif(
    not (shutil.which("node") and (EXAMPLES / "node/node_modules/zeromq").is_dir()),
    reason="needs Node, and `npm install --prefix examples/node`",
)
def test_node(room):
    check(room, "node", EXAMPLES / "node/client.mjs", *room[1])


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")
@pytest.mark.parametrize("library", ["zeromq", "jeromq"])
def test_octave(room, library):
    setup = "pkg load zeromq" if library == "zeromq" else f"javaaddpath('{JEROMQ}'); javaObject('org.zeromq.ZMsg')"
    if subprocess.run(["octave-cli", "--eval", setup], capture_output=True).returncode:
        pytest.skip(f"Octave cannot load {library}")
    if library == "jeromq" and len(room[1]) > 2:
        pytest.skip("Debian's JeroMQ has no CURVE")
    commands, events, *keys = (f"'{word}'" for word in room[1])
    arguments = ", ".join([commands, events, "@time", *keys])
    script = f"{setup}; addpath('{EXAMPLES}', '{HERE}'); one_trial(BcidClient({arguments}))"
    check(room, "octave-cli", "--eval", script)


@pytest.mark.skipif(
    not (shutil.which("dotnet") and os.environ.get("NETMQ_DIR")),
    reason="needs dotnet, and NETMQ_DIR naming a folder with the DLLs of NetMQ, its dependencies and Newtonsoft.Json",
)
def test_csharp(room, tmp_path):
    for source in (EXAMPLES / "BcidClient.cs", HERE / "OneTrial.cs", HERE / "OneTrial.csproj"):
        shutil.copy(source, tmp_path)
    run("dotnet", "build", "--source", tmp_path, "--output", "out", "--disable-build-servers", cwd=tmp_path)
    check(room, "dotnet", tmp_path / "out/OneTrial.dll", *room[1])


@pytest.mark.parametrize("python", [sys.executable, "python3.8"], ids=["current", "3.8"])
def test_a_copy_of_the_python_client(room, tmp_path, python):
    if not shutil.which(python) or subprocess.run([python, "-c", "import zmq"], capture_output=True).returncode:
        pytest.skip(f"needs {python} with pyzmq on the PATH")
    shutil.copy(ROOT / "daemon/bcid/client.py", tmp_path)
    check(room, python, shutil.copy(HERE / "one_trial.py", tmp_path), *room[1])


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
