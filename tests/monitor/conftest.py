import re
import shutil
import signal
import subprocess
import sys

import pytest
from support.live import BCID


@pytest.fixture
def monitor():
    """Starts `bcid monitor` for a daemon, which need not be running. The process has a `url`."""
    if sys.platform == "win32":
        pytest.skip("needs a way to send Ctrl-C to one process")
    started = []

    def start(daemon, port=0):
        command = [*BCID, "monitor", daemon.config, "--port", str(port)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        started[-1].url = re.search(r"http://\S+", started[-1].stdout.readline())[0]
        return started[-1]

    yield start
    for process in started:
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1] == ""
        assert process.returncode == 0


@pytest.fixture
def page():
    """A page in Chromium. The test fails if it logs an error, or asks for anything beyond loopback."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the page is tested in Chromium, and there is none on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        tab = browser.new_page(viewport={"width": 1280, "height": 720})
        tab.on("pageerror", problems.append)
        tab.on("console", lambda line: line.type == "error" and "WebSocket" not in line.text and problems.append(line))
        tab.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or problems.append(request))
        yield tab
        browser.close()
    assert not problems
