"""How far our phoneme ids are from those that Piper's runtime gives the same voice."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import jiwer
from common import real_rows

from data.text import espeak
from data.text.front_ends import FrontEnd
from data.text.symbols import PIPER_SYMBOLS, SymbolTable
from utils.files import read_text
from utils.settings import TextSettings


def differences(texts: Sequence[str], language: str) -> tuple[float, Counter[tuple[str, str]]]:
    """Edits as a share of Piper's ids, marks included, and each edit as (Piper's, ours)."""
    from piper.phoneme_ids import phonemes_to_ids
    from piper.phonemize_espeak import EspeakPhonemizer

    piper = EspeakPhonemizer()
    front_end = FrontEnd(TextSettings(language=language, raw_tones=[language], reading=0))
    table = SymbolTable(PIPER_SYMBOLS)
    edits: Counter[tuple[str, str]] = Counter()
    wrong = total = 0
    for text in texts:
        piper_ids, our_ids = [], []
        for sentence in piper.phonemize(espeak.voice_name(language), text):
            piper_ids += phonemes_to_ids(sentence)
        for symbols in front_end.phonemize(text).sentences:
            our_ids += table.encode([symbol for symbol in symbols if symbol in table])
        result = jiwer.process_words(" ".join(map(str, piper_ids)), " ".join(map(str, our_ids)))
        wrong += result.substitutions + result.deletions + result.insertions
        total += len(piper_ids)
        for chunk in result.alignments[0]:
            if chunk.type != "equal":
                before = piper_ids[chunk.ref_start_idx : chunk.ref_end_idx]
                after = our_ids[chunk.hyp_start_idx : chunk.hyp_end_idx]
                edits[_spelt(before), _spelt(after)] += 1
    return wrong / total, edits


def _spelt(ids: Sequence[int]) -> str:
    return "".join(PIPER_SYMBOLS[index] for index in ids if index)


@click.command()
@click.argument("corpus", type=click.Path(path_type=Path))
@click.option("--language", "languages", multiple=True, default=["en", "en-us"])
def main(corpus: Path, languages: tuple[str, ...]) -> None:
    """Compare on the first 500 transcripts of CORPUS, or on the lines of a .txt file."""
    if corpus.suffix == ".txt":
        texts = [line for line in read_text(corpus).splitlines() if line.strip()][:500]
    else:
        texts = [row.spoken for row in real_rows(corpus)][:500]
    for language in languages:
        share, edits = differences(texts, language)
        print(f"{language}: {share:.2%} of the ids differ in {len(texts)} texts")
        for (in_piper, in_voxloop), count in edits.most_common(6):
            print(f"  {count:4} times {in_piper!r} in Piper's and {in_voxloop!r} in voxloop's")


if __name__ == "__main__":
    main()
