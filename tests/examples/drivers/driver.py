import json
import sys

from client import Client

keys = dict(zip(("server_key", "client_key"), sys.argv[3:]))  # noqa: B905 (Python 3.8)
with Client(*sys.argv[1:3], timeout=30, **keys) as bci:
    for step in map(json.loads, sys.stdin):
        commands = [{**each, "onset": bci.clock()} if "onset" in each else each for each in step["commands"]]
        futures = [bci.send(command.pop("type"), **command) for command in commands]
        if "timeout" in step:
            bci.timeout = step["timeout"]
            break
        outcomes = [{"error": each.exception().code} if each.exception() else each.result() for each in futures]
        if "event" in step:
            outcomes.append(next(event for event in bci.listen(60) if event["type"] == step["event"]))
        print(json.dumps(outcomes), flush=True)
