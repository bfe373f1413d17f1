"""Checks a corpus as training would, and says of each line what a reviewer should know."""

import math
import pickle
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from data.audio.conversion import downmix, to_pcm16
from data.audio.decoding import checked_samples, read_span
from data.cache import Entry, FeatureCache, Features, cache_root, digest
from data.clips import Clip
from data.code_digest import code_digest
from data.editing.corrections import Address, address_of
from data.quality.advice import NOISE_MARGIN_DB, advice_on, in_short
from data.quality.checks import prepare_clips, usual_speaking_rates
from data.quality.screening import HOW_TO_KEEP, screened
from data.quality.takes import level_faults
from data.rows import Rejection, Row, UnusableClipError, is_removed, kind_of
from data.text.front_ends import FrontEnd
from utils.errors import UserError, naming_disk_faults
from utils.settings import CorpusSettings

MAX_SHOWN_SECONDS = 120  # of a clip that is too long to train on
_SLOW_TO_SEEK_SECONDS = 60  # into a recording, which may have to be decoded up to there


class Finding(NamedTuple):
    key: str  # what the page calls the clip
    name: str
    speaker: str
    place: str  # the file and the line that list it
    listed: Row | None  # None for a line that only an edit of its list can mend
    address: Address | None
    is_rejected: bool
    reasons: tuple[str, ...]
    badness: float  # orders the clips that have equally many reasons
    seconds: float  # that train
    decoded: Entry | None = None  # its `listed_audio`, where that would be slow to decode


class Survey(NamedTuple):
    findings: list[Finding]
    advice: list[str]
    fault: str | None  # why training would refuse the whole corpus


def survey_of(corpus: Path, config: CorpusSettings) -> Survey:
    front_end = FrontEnd(config.text)
    prepared = screened(prepare_clips([corpus], config, front_end), config)
    usual_rates = usual_speaking_rates(prepared.clips)
    findings: dict[str, Finding] = {}
    for outcome in prepared.outcomes:
        finding = _finding(outcome, usual_rates)
        if finding.key in findings:  # a second line for the same audio
            key = digest([finding.key, len(findings)])
            finding = finding._replace(key=key, listed=None, address=None)
        findings[finding.key] = finding
    advice = list(in_short(advice_on(prepared.clips, config, front_end)))
    cache = cache_root(config.dataset_params.cache_dir)
    return Survey(_with_spans_decoded(list(findings.values()), cache), advice, prepared.fault)


def listed_audio(row: Row) -> Features:
    """The clip at its recording's own rate and level, before any trim."""
    samples, sample_rate = read_span(row.audio, row.span, MAX_SHOWN_SECONDS)
    if len(samples) == 0:
        raise UnusableClipError(f"silent: {row.audio} holds no samples")
    audio = to_pcm16(downmix(checked_samples(samples, row.audio)))
    return Features({"sample_rate": sample_rate}, {"audio": audio})


def main() -> None:
    """Replaces the pickled arguments of `survey_of` in a file with its result, or its error."""
    file = Path(sys.argv[1])
    result: Survey | str
    try:
        with naming_disk_faults():
            result = survey_of(*pickle.loads(file.read_bytes()))
    except UserError as error:
        result = error.message
    file.write_bytes(pickle.dumps(result))


def _finding(outcome: Clip | Rejection, usual_rates: Mapping[str, float]) -> Finding:
    row = outcome.row
    listed = (row.as_listed or row) if row else None
    address = address_of(listed) if listed else None
    line = outcome.row if isinstance(outcome, Clip) else outcome
    place = f"{line.source.name}, line {line.line}"
    if address:
        key = digest([str(address.journal), address.audio, address.span])
    else:
        key = digest([str(line.source), line.line])
    identity = key, line.id, row.speaker if row else "", place, listed, address
    if isinstance(outcome, Rejection):
        reasons = () if is_removed(outcome) else (outcome.reason.removesuffix(f"; {HOW_TO_KEEP}"),)
        return Finding(*identity, bool(reasons), reasons, badness=0.0, seconds=0.0)
    badness = _badness(outcome, usual_rates[outcome.row.speaker])
    return Finding(*identity, False, _doubts(outcome), badness, outcome.seconds)


def _doubts(clip: Clip) -> tuple[str, ...]:
    facts = clip.sound.facts
    kinds = set(map(kind_of, clip.row.doubts))
    faults = level_faults(facts["loudness"], facts["noise_margin"])
    further = (f"{fault.kind}: {fault.finding}" for fault in faults if fault.kind not in kinds)
    return *clip.row.doubts, *further


def _badness(clip: Clip, usual_rate: float) -> float:
    """A sum of which each part is about 1 where it would raise a doubt."""
    facts = clip.sound.facts
    good_margin, poor_margin = NOISE_MARGIN_DB
    noise = max(0.0, good_margin - facts["noise_margin"]) / (good_margin - poor_margin)
    clipping = math.log2(1 + 1000 * facts["clipped_share"])
    pace = abs(math.log2(clip.speaking_rate / usual_rate))
    return float(noise + clipping + pace)


def _with_spans_decoded(findings: Sequence[Finding], cache: Path) -> list[Finding]:
    """Decodes the clips of long recordings in their order, which takes one pass through each."""
    rows = [finding.listed for finding in findings if finding.listed]
    late_rows = [row for row in rows if row.span and row.span[0] > _SLOW_TO_SEEK_SECONDS]
    spans = FeatureCache(cache, "spans", {"code": code_digest(listed_audio)})
    entries: dict[Row | None, Entry] = {
        row: entry
        for row, entry in zip(late_rows, spans.fill(late_rows, listed_audio), strict=True)
        if isinstance(entry, Entry)
    }
    return [finding._replace(decoded=entries.get(finding.listed)) for finding in findings]
