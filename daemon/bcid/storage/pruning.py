"""Bounds a store's size. Labels and their rows stay, and so does every row that the model is made from.

The rows of old unlabelled trials go first, and then the oldest signal. Each step is a small transaction, so a kill or a
full disk leaves a whole store.
"""

from collections import Counter
from contextlib import closing

from bcid.storage.database import explained
from bcid.storage.store import Record, Store

TRIALS_AT_ONCE = 500
SPARE_ROWS = 1000
"""Kept beyond what the features need, for the stopping rule, late labels and the places of discarded trials."""
SECONDS_AT_ONCE = 30.0
"""Of signal. The fingerprint of much less would be a poor one."""
LATEST_WITH_SIGNAL = 20
"""Trials that keep their signal, as the next ones share it."""


def used_bytes(store: Store) -> int:
    """Without the pages that are free for new data."""
    query = """SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    with explained(store.location):
        return store.connection.execute(query).fetchone()[0]


def prune(store: Store, max_bytes: float, max_steps: float = float("inf")) -> bool:
    """False if the store stays too large even though nothing more may go."""
    while max_steps > 0 and used_bytes(store) > max_bytes:
        with store.transaction():
            if not (_drop_rows(store, adapted=False) or _drop_rows(store, adapted=True) or _drop_signal(store)):
                return False
        max_steps -= 1
    return True


def shrink(store: Store) -> None:
    """Gives the free pages back to the disk. Meanwhile that takes room for two copies of the others."""
    with explained(store.location):
        store.connection.execute("VACUUM")
        store.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def is_pruned(store: Store, trial: Record) -> bool:
    is_missing = trial["row"] is None and trial["reason"] is None and trial["label"] is None
    return is_missing and trial["key"] <= store.fact("pruned_through", [0, 0])[trial["adapted"]]


def _drop_rows(store: Store, adapted: bool) -> bool:
    """Trials that taught nothing, as under a frozen model, have a position of their own, since they can go sooner."""
    run, positions = store.connection.execute, store.fact("pruned_through", [0, 0])
    after, pool = positions[adapted], store.fact("settings", {}).get("review", {}).get("pool", 0)
    through = min(store.last_key() - max(pool, SPARE_ROWS), after + TRIALS_AT_ONCE)
    if adapted:
        query = """SELECT key FROM trials WHERE key > ? AND key < ? AND adapted AND row IS NOT NULL
                   ORDER BY key DESC LIMIT 1 OFFSET ?"""
        (spare,) = run(query, (after, store.fact("needed_from", 0), SPARE_ROWS)).fetchone() or (0,)
        through = min(through, spare)
    if through <= after:
        return False
    # A record that only grew shorter would keep its page to itself, so each is taken out and put back.
    query = """DELETE FROM trials WHERE key > ? AND key <= ? AND adapted = ? AND row IS NOT NULL
               AND key NOT IN (SELECT trial FROM labels) RETURNING *"""
    trials = run(query, (after, through, adapted)).fetchall()
    for trial in trials:
        kept = {**trial, "row": None, "summary": None}
        run(f"INSERT INTO trials VALUES ({', '.join('?' * len(kept))})", tuple(kept.values()))
    for session, count in Counter(trial["sitting"] for trial in trials if trial["adapted"]).items():
        run("UPDATE sittings SET n_pruned = n_pruned + ? WHERE key = ?", (count, session))
    positions[adapted] = through
    store.set_facts(pruned_through=positions)
    return True


def _drop_signal(store: Store) -> bool:
    if (layout := store.channel_layout()) is None or not (trials := _oldest_with_signal(store, layout.rate)):
        return False
    store.signal.prune(trials, len(layout.electrodes), layout.rate)
    return True


def _oldest_with_signal(store: Store, rate: float) -> list[Record]:
    """A step's worth from one segment, or what is left of that segment."""
    query = """SELECT key, segment, has_signal, lead_in, first, stop, margin FROM trials
               WHERE key BETWEEN (SELECT min(+key) FROM trials INDEXED BY trials_by_signal WHERE has_signal) AND ?
               AND has_signal ORDER BY key"""
    trials: list[Record] = []
    n_samples = 0
    with closing(store.connection.execute(query, (store.last_key() - LATEST_WITH_SIGNAL,))) as oldest:
        for trial in oldest:
            if trials and (trial["segment"] != trials[0]["segment"] or n_samples >= SECONDS_AT_ONCE * rate):
                return trials
            n_samples += trial["stop"] - max(trial["lead_in"], trials[-1]["stop"] if trials else 0)
            trials.append(trial)
    return []
