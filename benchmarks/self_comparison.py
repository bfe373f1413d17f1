"""How often a voice is called different from itself: python benchmarks/self_comparison.py MODEL

The voice reads the hard sentences under several seeds. Pairs of those seeds alone would give a
rough figure, because one unusual seed is in many of them. But each sentence draws its noise by
itself, so its readings can be dealt out anew among the systems, which is as good as further seeds.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

import click
import numpy as np
from common import ROOT  # noqa: F401
from scipy.stats import sem

from data.cache import cache_root
from data.text.hard_sentences import hard_sentences
from inference.any_voice import build_voice, read_voice
from inference.scoring.memo import Memo
from inference.scoring.readings import Reading, read_all, voice_reader
from inference.scoring.results import paired_difference
from inference.scoring.scorer import Scorer
from inference.scoring.sentences import Sentence
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu
from utils.settings import Score

SCORES = ("word_error", "character_error", "mos", "enjoyment")
_SEED_SPACING = 1000  # sentence n takes the seed plus n, and no two may share one


def dealt_anew(
    systems: Sequence[list[Reading]], random: np.random.Generator
) -> list[list[Reading]]:
    """As many systems, among which each sentence's readings are shuffled."""
    by_sentence = [
        [readings[index] for index in random.permutation(len(systems))]
        for readings in zip(*systems, strict=True)
    ]
    return [list(readings) for readings in zip(*by_sentence, strict=True)]


def shares_called_different(scorer: Scorer, systems: Sequence[list[Reading]]) -> dict[str, float]:
    """For each score, the share of all pairs of the systems."""
    is_different = defaultdict(list)
    for first, second in combinations(map(scorer.measures, systems), 2):
        for score in first:
            verdict = paired_difference(score, first[score], second[score]).verdict
            is_different[score].append(verdict in ("better", "worse"))
    return {score: fmean(outcomes) for score, outcomes in is_different.items()}


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--seeds", type=click.IntRange(2), default=6)
@click.option("--deals", type=click.IntRange(2), default=40)
@click.option("--only", "scores", type=click.Choice(SCORES), multiple=True, default=SCORES)
def main(model: str, seeds: int, deals: int, scores: Sequence[Score]) -> None:
    tune_cpu(kernels=KERNELS_TO_INFER)
    voice = build_voice(read_voice(model, adapter=None))
    sentences = [Sentence(text, text, "en-us") for text in hard_sentences()]
    memo = Memo(cache_root(None) / "scores")  # so that the recogniser hears each reading once
    scorer = Scorer(scores, sentences, voice.sample_rate, "en-us", memo=memo)
    reader = voice_reader(voice)
    systems = [read_all(reader, sentences, _SEED_SPACING * number) for number in range(seeds)]
    random = np.random.default_rng(0)
    shares = [shares_called_different(scorer, dealt_anew(systems, random)) for _ in range(deals)]
    for score in scorer.scores:
        of_deals = [share[score] for share in shares]
        print(f"{score}: called different in {fmean(of_deals):.1%} ± {sem(of_deals):.1%} of pairs")


if __name__ == "__main__":
    main()
