import json
import sys

from client import Client

keys = dict(zip(("server_key", "client_key"), sys.argv[3:]))  # noqa: B905 (Python 3.8)
with Client(*sys.argv[1:3], **keys) as bci:
    trial_id = bci.trial()
    print(json.dumps(next(event for event in bci.listen(30) if event.get("trial_id") == trial_id)))
    print(json.dumps(bci.label(trial_id, "left").result(30)))
