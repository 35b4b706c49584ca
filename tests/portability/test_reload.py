"""What `bcid reload` answers is what is in force."""

import shutil

import tomli_w
from support.commands import bcid
from support.forked import Forked
from support.signals import CAP

RULE = "from bcid.active_learning.scores import UncertaintyStrategy\nclass S(UncertaintyStrategy):\n    name = 's'\n"
RULE += "    def score(self, proba): return proba.min(axis=1)\n"


def test_it_says_what_was_not_applied(daemon, tmp_path):
    (plugin := tmp_path / "s.py").write_text(RULE)
    (cap := tmp_path / "cap.csv").write_text(CAP)
    it = daemon(gate={"threshold": 0.99}, review={"strategy": str(plugin)}, stream={"montage": str(cap)})
    it.process = Forked(["run", it.config, "--set", "review.batch=7"], it.log_path)
    it.expect("status")
    it.plug_in()
    said = bcid("reload", it.config)
    assert "review.batch" in said and "restart" not in said
    assert "were not applied" in bcid("reload", shutil.copyfile(it.config, tmp_path / "copy.toml"), code=1)

    plugin.write_text(RULE.replace("min", "max"))
    cap.write_text(CAP.replace("-7,7", "-6,8"))
    assert it.ask("reload")["needs_restart"] == ["stream", str(plugin)]

    other = {"paradigm": "p300", "classes": {"target": "1", "nontarget": "2"}, "zmq": it.table["zmq"]}
    it.config.write_text(tomli_w.dumps(other))
    assert {"paradigm", "gate", "stopping"} <= set(it.ask("reload")["needs_restart"])
    assert it.trial("left")["threshold"] == 0.99
