"""How far our phoneme ids are from those that Piper's runtime gives the same voice."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import jiwer
from common import real_rows

from data.text.front_ends import FrontEnd
from data.text.symbols import PIPER_SYMBOLS, SymbolTable
from utils.settings import TextSettings


def differences(texts: Sequence[str], language: str) -> tuple[float, Counter[tuple[str, str]]]:
    """Edits as a share of Piper's ids, marks included, and each edit as (Piper's, ours)."""
    from piper.phoneme_ids import phonemes_to_ids
    from piper.phonemize_espeak import EspeakPhonemizer

    piper, front_end = EspeakPhonemizer(), FrontEnd(TextSettings(language=language))
    table, edits, places = SymbolTable(PIPER_SYMBOLS), Counter[tuple[str, str]](), 0
    wrong = 0
    for text in texts:
        theirs = [i for s in piper.phonemize(language, text) for i in phonemes_to_ids(s)]
        sentences = ([x for x in s if x in table] for s in front_end.phonemize(text).sentences)
        ours = [i for s in sentences for i in table.encode(s)]
        found = jiwer.process_words(" ".join(map(str, theirs)), " ".join(map(str, ours)))
        wrong += found.substitutions + found.deletions + found.insertions
        places += len(theirs)
        for chunk in found.alignments[0]:
            if chunk.type != "equal":
                before = theirs[chunk.ref_start_idx : chunk.ref_end_idx]
                after = ours[chunk.hyp_start_idx : chunk.hyp_end_idx]
                edits[_spelt(before), _spelt(after)] += 1
    return wrong / places, edits


def _spelt(ids: Sequence[int]) -> str:
    return "".join(PIPER_SYMBOLS[i] for i in ids if i)


@click.command()
@click.argument("corpus", type=click.Path(path_type=Path))
@click.option("--language", "languages", multiple=True, default=["en", "en-us"])
def main(corpus: Path, languages: tuple[str, ...]) -> None:
    """Compare on the first 500 transcripts of CORPUS."""
    texts = [row.spoken for row in real_rows(corpus)][:500]
    for language in languages:
        share, edits = differences(texts, language)
        print(f"{language}: {share:.2%} of the ids differ in {len(texts)} texts")
        for (theirs, ours), count in edits.most_common(6):
            print(f"  {count:4} times {theirs!r} in Piper's and {ours!r} in ours")


if __name__ == "__main__":
    main()
