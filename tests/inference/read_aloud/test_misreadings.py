from types import SimpleNamespace

from inference.read_aloud.misreadings import _follows_the_script


def follows(*phrases):
    """For takes of these phrases that fill a recording, a second each."""
    takes = [
        SimpleNamespace(phrases=range(phrase, phrase + 1), span=(second, second + 1))
        for second, phrase in enumerate(phrases)
    ]
    pauses = SimpleNamespace(seconds=len(takes), loud_seconds=lambda start, end: end - start)
    return _follows_the_script(takes, SimpleNamespace(pauses=pauses))


def test_one_sentence_found_again_and_again_does_not_overrule_the_recogniser():
    assert follows(0, 1, 1, 2, 3)
    assert not follows(0, 0, 0, 0, 0)
    assert not follows(9, 2, 30, 14, 5)
