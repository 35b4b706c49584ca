"""The first channel counts the samples as taken, so a window that is shifted or spans a loss shows."""

import numpy as np
import pytest
from bcid.preprocessing.window import Rejection, Window
from bcid.simulation.faults import Faults
from support.paths import RATE, describe, make_path, noise, play, verdict

EPOCH = 5000.0


def counted(seconds, faults=None, rate=RATE, seed=0):
    faults = faults or Faults()
    data, times = noise(seconds, rate=rate, seed=seed)
    data[:, 0] = np.arange(len(data))
    data, stamps, _ = faults.apply(data, times, np.random.default_rng(seed))
    return data, EPOCH + stamps / (1 + faults.rate_error)


def firsts(data, stamps, starts, chunk=25, path=None):
    """For each start, the number of its window's first sample, or the reason for its rejection."""
    path = path or make_path(stream={"units": "microvolts"})

    def first_sample(window):
        numbers = path.raw(window.segment, window.first, window.first + path.n_samples)[:, 0]
        assert (np.diff(numbers) == 1).all(), "the window spans a loss"
        return int(numbers[0])

    outcomes = play(path, data, stamps, [EPOCH + start for start in starts], chunk, first_sample)
    return [outcome.reason if isinstance(outcome, Rejection) else outcome for outcome in outcomes]


@pytest.mark.parametrize("rate", [128, 250, 1000])
def test_clean_stamps_give_the_nearest_sample_as_soon_as_the_last_one_comes(rate):
    data, stamps = counted(3, rate=rate)
    path = make_path(describe(rate=rate), duration=0.2)
    starts = [0.0, *np.sort(np.random.default_rng(0).uniform(0, 2.7, 40))]
    for index in range(len(data)):
        path.push(data[index : index + 1], stamps[index : index + 1])
        while starts and (window := path.cut(EPOCH + starts[0])):
            assert window.first == round(starts.pop(0) * rate) == index + 1 - path.n_samples
            assert window.end == stamps[index] == pytest.approx(path.latest)
    assert not starts


@pytest.mark.parametrize(
    ("faults", "slack"),
    [
        (Faults(jitter=0.002), 0.002),
        (Faults(jitter=0.02), 0.01),
        (Faults(burst=0.1, stamp_on_arrival=True), 0.004),
        (Faults(burst=1.0, stamp_on_arrival=True), 0.004),
        (Faults(stalls=((0.2, 0.5), (10, 0.45), (20, 3.0)), stamp_on_arrival=True), 0.0),
        (Faults(stalls=((10, 2.0),), burst=0.04, stamp_on_arrival=True), 0.004),
    ],
)
def test_uneven_stamps_give_the_windows_of_clean_ones(faults, slack):
    starts = np.arange(1, 38, 0.4)
    found = firsts(*counted(40, faults), starts)
    np.testing.assert_allclose(found, starts * RATE, atol=slack * RATE + 1e-6)


def test_a_backlog_that_drains_slowly_is_not_a_loss():
    data, stamps = counted(30)
    stamps += np.interp(stamps - EPOCH, [10, 10.001, 14], [0, 2, 0])
    starts = np.arange(8, 20)
    assert firsts(data, stamps, starts) == list(starts * RATE)


@pytest.mark.parametrize("at", [0.3, 1.2, 20.1])
@pytest.mark.parametrize("lost", [0.008, 0.1, 2.0, 45.0])
def test_only_windows_that_touch_a_gap_are_rejected(at, lost):
    starts = np.arange(0, at + lost + 3, 0.2)
    found = firsts(*counted(at + lost + 6, Faults(gaps=((at + 0.001, lost),))), starts)
    assert found == ["gap" if at - 0.99 < start < at + lost + 0.001 else round(start * RATE) for start in starts]


@pytest.mark.parametrize("seed", range(8))
def test_random_losses_never_reach_a_window_and_chunking_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    gaps = tuple(zip(rng.uniform(0, 55, 8), rng.uniform(0.03, 1.5, 8), strict=True))
    data, stamps = counted(60, Faults(gaps=gaps, jitter=0.003 * (seed % 2)), seed=seed)
    starts = np.arange(2, 55, 0.3)
    found = firsts(data, stamps, starts, chunk=7)
    assert found == firsts(data, stamps, starts, chunk=rng)
    for start, first in zip(starts, found, strict=True):
        if not any(at - 1.02 < start < at + lost + 0.02 for at, lost in gaps):
            assert first == pytest.approx(start * RATE, abs=seed % 2 + 1e-6)


def test_frequent_loss_does_not_come_to_pass_for_jitter():
    faults = Faults(gaps=tuple((at, 0.04) for at in np.arange(0.3, 30, 0.4)))
    assert set(firsts(*counted(35, faults), np.arange(1, 28))) <= {"gap", "wrong_rate"}


def test_steady_loss_does_not_pass_for_a_lower_rate():
    data, stamps = noise(20)
    kept, starts = np.arange(len(stamps)) % 300 >= 12, np.arange(2.1, 19, 0.2)
    path = make_path(duration=0.5)
    found = play(path, data[kept], stamps[kept].round(3), (stamps[0] + starts).tolist())
    is_whole = [kept[round(start * RATE) :][: RATE // 2].all() for start in starts]
    assert [isinstance(each, Window) for each in found] == is_whole


def test_time_that_passed_twice_gives_no_window():
    found = firsts(*counted(30, Faults(jumps=((10, -3.0),))), [5, 9.5, 12])
    assert found == [5 * RATE, "gap", 15 * RATE]


def test_a_clock_reset_starts_a_new_segment():
    assert firsts(*counted(30, Faults(jumps=((10, -1000.0),))), [5, 9.5, -985]) == [5 * RATE, "gap", 15 * RATE]


@pytest.mark.parametrize("jitter", [0, 0.01])
@pytest.mark.parametrize("error", [1e-4, -0.004, 0.02, -0.03])
def test_a_rate_that_is_a_little_off_is_followed(error, jitter):
    path, starts = make_path(stream={"units": "microvolts"}), np.arange(6, 55)
    found = firsts(*counted(60, Faults(rate_error=error, jitter=jitter)), starts, path=path)
    np.testing.assert_allclose(found, starts * RATE * (1 + error), atol=0.501 + jitter * RATE)
    assert path.measured_rate == pytest.approx(RATE * (1 + error), rel=2e-4)


@pytest.mark.parametrize("error", [-0.45, -0.1, 1.0])
def test_a_rate_that_is_far_off_is_named_unless_allowed(error):
    data, stamps = counted(40, Faults(rate_error=error))
    path = make_path()
    [outcome] = play(path, data, stamps, [EPOCH + 10])
    assert outcome.reason == "wrong_rate" and f"{RATE * (1 + error):.1f}" in outcome.detail
    assert path.measured_rate == pytest.approx(RATE * (1 + error))
    for stream in [{"rate": RATE * (1 + error)}] + [{"rate_tolerance": 0.5}] * (error < 0):
        assert firsts(data, stamps, [10], path=make_path(stream=stream)) == [round(10 * RATE * (1 + error))]


@pytest.mark.parametrize("nonsense", [np.nan, np.inf, 0.0, "random"])
def test_the_clock_recovers_from_stamps_that_mean_nothing(nonsense):
    data, stamps = counted(70)
    spoiled = slice(10 * RATE, 30 * RATE)
    stamps[spoiled] = np.random.default_rng(0).uniform(0, 4000, 20 * RATE) if nonsense == "random" else nonsense
    path = make_path()
    assert firsts(data, stamps, [5, 20, 65], path=path) == [5 * RATE, "gap", 65 * RATE]


def test_late_trials_in_any_order_get_the_prompt_windows_until_the_buffer_has_moved_on():
    data, stamps = counted(90, Faults(jitter=0.01))
    starts = EPOCH + np.arange(59.1, 88, 0.7)
    prompt, path = play(make_path(), data, stamps, starts), make_path()
    path.push(data, stamps)
    for index in np.random.default_rng(0).permutation(len(starts)):
        window = path.cut(starts[index])
        assert window[1:] == prompt[index][1:]
        np.testing.assert_allclose(window.data, prompt[index].data, atol=1e-5)
    assert [verdict(path.cut(EPOCH + start)) for start in (-500, 40, 89.5)] == ["too_old", "too_old", None]


def test_an_interruption_settles_what_it_can_and_the_next_file_may_start_at_any_time():
    path = make_path()
    assert path.cut(0) is None and path.latest is None
    path.interrupt()
    path.push(*counted(5, Faults(gaps=((3, 0.9),))))
    assert path.cut(EPOCH + 3.9) is None
    path.interrupt()
    assert [verdict(path.cut(EPOCH + start)) for start in (2.5, 4.5, 6)] == ["gap", "gap", None]
    last = path.cut(EPOCH + 3.9).segment
    path.push(*counted(3))
    window = path.cut(EPOCH + 1)
    assert isinstance(window, Window) and window.first == RATE and window.segment > last
