import textwrap

import pytest

from data.demo import SENTENCES
from data.text.script_sentences import script_sentences


def texts(script):
    return [sentence.text for sentence in script_sentences(script)]


@pytest.mark.parametrize("width", [50, 72, 100, 10_000])
def test_wrapping_changes_no_sentence(width):
    paragraphs = (" ".join(SENTENCES[start : start + 8]) for start in (0, 8, 16))
    wrapped = "\n\n".join(
        textwrap.fill(paragraph, width, break_on_hyphens=False) for paragraph in paragraphs
    )
    assert texts(f"CHAPTER ONE\n{wrapped}") == ["CHAPTER ONE", *SENTENCES[:24]]


@pytest.mark.parametrize("mark", ["", "- ", "{}. ", "{}) ", "line_{}|", "{:04}\t"])
def test_prompts_lose_their_numbers_and_keep_their_lines(mark):
    script = "".join(mark.format(number) + f"{text}\n" for number, text in enumerate(SENTENCES[:5]))
    assert script_sentences(script) == [(text, line) for line, text in enumerate(SENTENCES[:5], 1)]


def test_markdown_quotes_titles_and_other_scripts():
    script = '# A *fine* day\n"Why?" asked Mr. Lee. It was _very_ late.\n\n雨です。\n帰り\nます。'
    assert texts(script)[:4] == [
        "A fine day",
        '"Why?" asked Mr. Lee.',
        "It was very late.",
        "雨です。",
    ]
