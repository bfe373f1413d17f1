"""A pronunciation dictionary gives the same entries however it was saved."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import result_or_refusal

from utils.dictionaries import read_dictionary
from utils.errors import UserError

ENTRIES = {"SQL": "sequel", "C#": "see sharp"}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("dictionary") / "words.txt"


@pytest.mark.parametrize(
    "text",
    [
        "SQL|sequel  # the database\nC#|see sharp\n",
        "word|pronunciation\nSQL|sequel\nC#|see sharp\n",
        "SQL,sequel\nC#,see sharp",
        "sep=;\r\nWord;Pronunciation;\r\nSQL;sequel;\r\nC#;see sharp;\r\n;;\r\n",
        "SQL\t\tsequel\nC#\t\tsee sharp\n",
        "say,note,word\nsequel,a database,SQL\nsee sharp,,C#\n",
    ],
)
def test_comments_headers_and_separators_are_understood(file, text):
    file.write_bytes(text.encode())
    assert read_dictionary(file) == ENTRIES


@given(
    st.dictionaries(
        st.sampled_from(["SQL", "C#", "né", "St. Louis", "O'Shea", "東京", "1,5", "R&D"]),
        st.sampled_from(["sequel", "yes, sir", "/nˈeɪ/", "/ハシ 1/", 'say "a"', "a; b"]),
        min_size=1,
    ),
    st.sampled_from("|\t;,"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_a_spreadsheet_may_save_it_in_any_way(
    file, entries, separator, line_end, encoding, quoting, has_header
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*[("Word", "Pronunciation")] * has_header, *entries.items()])
    file.write_bytes(text.getvalue().encode(encoding))
    assert read_dictionary(file) == entries


@given(st.lists(st.sampled_from([*'|\t;,"# \n\r/\0\ufeff', "word", "ipa", "é"]), max_size=20))
def test_any_text_gives_entries_or_a_refusal(file, pieces):
    file.write_bytes("".join(pieces).encode())
    entries = result_or_refusal(read_dictionary, file)
    if isinstance(entries, UserError):
        assert str(file) in entries.message
    else:
        assert entries
        assert all(word.strip() and said.strip() for word, said in entries.items())
