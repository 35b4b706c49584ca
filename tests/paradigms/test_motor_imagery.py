import numpy as np
import pytest
from bcid.paradigms.motor_imagery.features import MotorImagery
from scipy.linalg import eigvalsh
from support.trials import CENTRAL, accuracy, held_out_proba, imagery, layout, numbered, prior_from

HANDS = ("left", "right")
UNNAMED = numbered(len(CENTRAL))


def test_a_rows_length_is_the_riemannian_distance_from_the_centre():
    extractor = MotorImagery(layout(UNNAMED, HANDS))
    first, second = (extractor.summarize(window) for window in imagery(2)[0])
    alignment = extractor.adapt(extractor.start(None), first)
    distance = np.linalg.norm(np.log(eigvalsh(second, first)))
    assert np.linalg.norm(extractor.row(alignment, second)) == pytest.approx(distance)
    midway = extractor.adapt(alignment, second)
    np.testing.assert_allclose(extractor.row(midway, first), -extractor.row(midway, second), atol=1e-9)


@pytest.mark.parametrize(
    ("classes", "places"),
    [(HANDS, (2, -2)), (("Right hand", "left_fist", "both feet"), (-2, 2, 0)), (("rest", "left"), (9, 2))],
)
@pytest.mark.parametrize("average_reference", [False, True])
def test_names_predict_before_the_first_label(classes, places, average_reference):
    windows, y = imagery(80, places)
    windows -= average_reference * windows.mean(1, keepdims=True)
    assert accuracy(MotorImagery(layout(CENTRAL, classes)), windows, y, 0) >= 0.85


@pytest.mark.parametrize(("channels", "classes"), [(UNNAMED, HANDS), (CENTRAL, ("yes", "no"))])
def test_without_names_the_belief_is_neutral_and_labels_teach(channels, classes):
    extractor, (windows, y) = MotorImagery(layout(channels, classes)), imagery(80)
    np.testing.assert_allclose(held_out_proba(extractor, windows, y, 0, 40), 0.5)
    assert accuracy(extractor, windows, y, 12) >= 0.9


def test_labels_overrule_swapped_names():
    extractor, (windows, y) = MotorImagery(layout(CENTRAL, HANDS)), imagery(80, (-2, 2))
    assert accuracy(extractor, windows, y, 0) <= 0.1
    assert accuracy(extractor, windows, y, 8) >= 0.9


def test_other_people_stand_in_for_names_and_can_be_overruled():
    task = layout(UNNAMED, HANDS)
    extractor = MotorImagery(task, prior_from(MotorImagery(task), [imagery(40, seed=seed) for seed in (1, 2)]))
    windows, y = imagery(80)
    assert accuracy(extractor, windows, y, 0) >= 0.9
    assert accuracy(extractor, windows, 1 - y, 8) >= 0.9


def test_electrodes_over_the_eyes_and_the_visual_cortex_are_not_read():
    extractor, window = MotorImagery(layout((*CENTRAL, "Fp1", "F7", "O1"), HANDS)), imagery(2)[0][0]
    quiet, loud = (np.vstack([window, gain * window[:3]]) for gain in (0, 100))
    np.testing.assert_array_equal(extractor.summarize(quiet), extractor.summarize(loud))


def test_electrode_pops_in_labelled_trials_do_not_poison_the_model():
    windows, y = imagery(80)
    windows[20:40:4, 3, 100:110] += 300
    assert accuracy(MotorImagery(layout(UNNAMED, HANDS)), windows, y, 20) >= 0.9
