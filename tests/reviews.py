"""A review whose survey runs in the test's own process."""

from data.editing.review import Review
from data.editing.survey import survey_of
from utils.settings import CorpusSettings


def reviewed(corpus):
    """The review, and the key of each clip by its listed text."""
    review = Review(corpus, CorpusSettings())
    review.surveyor.request = lambda: None
    review.take_survey(survey_of(corpus, CorpusSettings()), requests=0)
    return review, {clip.text: clip.finding.key for clip in review.clips()}


def contents_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
