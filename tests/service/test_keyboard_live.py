import json

import numpy as np
from support.commands import bcid as run
from support.keyboard import EIGHT, write_typing
from support.live import probabilities


def test_a_keyboard_gives_live_what_evaluate_and_verify_give(daemon, tmp_path):
    keys, rows = [f"k{3 * index % 8}" for index in range(12)], tmp_path / "rows.jsonl"
    stretches = write_typing(tmp_path / "keys_raw.fif", EIGHT, keys)
    bcid = daemon(task=EIGHT, trial={"earliest": 0.25}, output={"record": str(tmp_path / "recorded")}).start()
    outlet, live = bcid.plug_in(), []
    outlet.catch_up()
    outlet.push(np.concatenate(stretches[:2]))
    for key, stretch in zip(keys, stretches[2:], strict=True):
        trial_id = bcid.ask("trial", onset=outlet.now, label=key)["trial_id"]
        outlet.push(stretch)
        live.append(bcid.expect("prediction", trial_id=trial_id))
        bcid.expect("model_updated", n_labels=len(live))
    bcid.stop()
    run("evaluate", bcid.config, tmp_path / "keys_raw.fif", "--labels", "all", "--holdout", 0, "--trials", rows)
    offline = [json.loads(line) for line in rows.read_text().splitlines()]
    np.testing.assert_allclose(probabilities(live), probabilities(offline), atol=1e-3)
    assert [event["seconds"] for event in live] == [row["seconds"] for row in offline]
    assert min(event["seconds"] for event in live) < 1
    (journal,) = (tmp_path / "recorded").rglob("journal.jsonl")
    assert "12" in run("verify", journal.parent)
