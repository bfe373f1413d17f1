"""English sentences on which voices tend to fail. No recipe trains on them."""

from pathlib import Path

HARD_SENTENCES = Path(__file__).with_name("hard_sentences.txt")


def hard_sentences() -> list[str]:
    return HARD_SENTENCES.read_text(encoding="utf-8").splitlines()
