import librosa
import numpy as np

from inference.scoring.judges import warping


def test_long_readings_are_matched_in_small_pieces_as_librosa_matches_them_whole(monkeypatch):
    random = np.random.default_rng(0)
    sounds = random.normal(size=(150, 6))
    first, second = (sounds.repeat(random.integers(4, most, 150), 0) for most in (12, 20))
    second = np.insert(second, [500] * 300, second[500], 0)  # a long pause in one of them
    whole_dtw = librosa.sequence.dtw
    pairs = []

    def dtw(rows, columns):
        pairs.append(rows.shape[1] * columns.shape[1])
        return whole_dtw(rows, columns)

    monkeypatch.setattr(librosa.sequence, "dtw", dtw)
    monkeypatch.setattr(warping, "MAX_WHOLE_PAIRS", 300**2)
    monkeypatch.setattr(warping, "_STEPS_BETWEEN_ANCHORS", 32)
    path = warping.warping_path(first, second)

    assert max(pairs) <= 300**2
    assert path[[0, -1]].tolist() == [[0, 0], [len(first) - 1, len(second) - 1]]
    assert {tuple(step) for step in np.diff(path, axis=0)} == {(0, 1), (1, 0), (1, 1)}
    exact = whole_dtw(first.T, second.T)[1]
    for steps, least in ((exact, 1), (path, 0.98)):
        assert (first[steps[:, 0]] == second[steps[:, 1]]).all(1).mean() >= least
