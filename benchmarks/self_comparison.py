"""How often a voice is called different from itself: python benchmarks/self_comparison.py MODEL

The voice reads the hard sentences under several seeds, and every two readings are compared.
"""

from collections import Counter
from itertools import combinations

import click
from common import ROOT  # noqa: F401

from inference.scoring.evaluation import Evaluation, Request
from inference.scoring.material import HARD
from inference.scoring.results import compare
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu

_SEED_SPACING = 1000  # sentence n takes the seed plus n, and no two may share one


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--seeds", default=10)
def main(model: str, seeds: int) -> None:
    tune_cpu(kernels=KERNELS_TO_INFER)
    requests = (Request([model], corpus=HARD, seed=_SEED_SPACING * n) for n in range(seeds))
    results = [Evaluation(request).run().results[0] for request in requests]
    pairs = list(combinations(results, 2))
    called_different: Counter[str] = Counter()
    for pair in pairs:
        for score, difference in compare(*pair).differences.items():
            called_different[score] += difference.verdict in ("better", "worse")
    for score, count in called_different.items():
        print(f"{score}: called different in {count} of {len(pairs)} pairs")


if __name__ == "__main__":
    main()
