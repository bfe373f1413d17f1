import io
import textwrap
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import result_or_refusal

from data.demo import SENTENCES
from data.text.documents import document
from data.text.documents.document import Document, file_document, read_content, text_document
from data.text.documents.parts import Break, Manner, Prose, Silence
from utils.errors import UserError
from utils.settings import TextSettings

SETTINGS = TextSettings()
PARAGRAPHS = [" ".join(SENTENCES[start : start + 6]) for start in (0, 6, 12)]


def outline(text, text_format=None):
    """Each piece of prose, with the longest break between one and the next."""
    if isinstance(text, bytes):
        parts = file_document(text, "book", SETTINGS, text_format).parts
    else:
        parts = text_document(text, SETTINGS, text_format).parts
    found, gaps = [], []
    for part in parts:
        if isinstance(part, Prose):
            found += [max(gaps, key=lambda gap: gap.value)] if found and gaps else []
            found.append(part.text)
            gaps = []
        elif isinstance(part, Break):
            gaps.append(part)
    return found


def epub(chapters, spine, **other_files):
    items = "".join(
        f'<item id="{name}" href="text/{name}%201.xhtml" media-type="application/xhtml+xml"/>'
        for name in chapters
    )
    package = (
        f'<package xmlns="http://www.idpf.org/2007/opf">{items}<spine>{spine}</spine></package>'
    )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("META-INF/container.xml", '<c><rootfile full-path="EPUB/book.opf"/></c>')
        book.writestr("EPUB/book.opf", package)
        for name, body in chapters.items():
            page = f'<?xml version="1.0"?><html><title>T</title><body>{body}</body></html>'
            book.writestr(f"EPUB/text/{name} 1.xhtml", page)
        for name, text in other_files.items():
            book.writestr(f"META-INF/{name}.xml", text)
    return content.getvalue()


@pytest.mark.parametrize("width", [30, 72, 100, 10_000])
@pytest.mark.parametrize("text_format", ["text", "markdown"])
def test_wrapping_changes_nothing(width, text_format):
    wrapped = "\n\n".join(textwrap.fill(paragraph, width) for paragraph in PARAGRAPHS)
    first, second, third = PARAGRAPHS
    expected = ["Title", Break.HEADING, first, Break.PARAGRAPH, second, Break.PARAGRAPH, third]
    assert outline(f"# Title\n{wrapped}", text_format) == expected


def test_paragraphs_on_a_line_each_and_lists_keep_their_pauses():
    assert outline("\n".join(PARAGRAPHS))[1::2] == [Break.PARAGRAPH] * 2
    assert outline("SHOPPING\nmilk\n- eggs\n- tea\n* * *\nDone") == [
        *("SHOPPING", Break.HEADING, "milk", Break.LINE, "eggs", Break.LINE, "tea"),
        *(Break.HEADING, "Done"),
    ]


def test_markdown_html_and_epub_give_the_same_outline(messages):
    markdown = (
        "---\ntitle: x\n---\n## One\nSee *the* [map](http://a.org)[^1] ![alt](a.png)&amp; `go`.\n\n"
        "3. Salt\n4. Tea\n\n```\ncode()\n```\n| a | b |\n|---|---|\n| c | d |\n"
    )
    body = (
        "<nav>Menu</nav><h2>One</h2><p>See <em>the</em>\n<a href='x'>map</a><sup><a>1</a></sup> "
        "&amp; go.<script>x()</script><span hidden>no</span><!-- no --><ol start=3><li>Salt"
        "<li>Tea</ol><pre><code>code()</code></pre><table><tr><th>a</th> <th>b</th></tr>"
        "<tr><td>c</td><td>d</td></tr></table>"
    )
    expected = [
        *("One", Break.HEADING, "See the map & go.", Break.PARAGRAPH, "3: Salt", Break.LINE),
        *("4: Tea", Break.PARAGRAPH, "a, b", Break.LINE, "c, d"),
    ]
    assert outline(markdown, "markdown") == expected
    assert outline(f"<!DOCTYPE html><p>Cookies</p><main>{body}</main>") == expected
    assert outline(epub({"a": body}, '<itemref idref="a"/>'), "epub") == expected
    assert messages == ["Left out 1 block of code."] * 3


def test_html_names_its_own_encoding_and_may_nest_without_end():
    assert outline("<meta charset=windows-1251><p>Привет".encode("cp1251"), "html") == ["Привет"]
    assert outline("<html>" + "<div>" * 3000 + "Deep") == ["Deep"]


def test_an_epub_is_read_in_the_order_of_its_spine():
    chapters = {"a": "<p>Last</p>", "b": "<p>First</p>", "notes": "<p>Note</p>"}
    spine = '<itemref idref="b"/><itemref idref="notes" linear="no"/><itemref idref="a"/>'
    assert outline(epub(chapters, spine), "epub") == ["First", Break.HEADING, "Last"]


def test_faulty_and_huge_books_are_refused(monkeypatch):
    chapter, spine = {"a": "word " * 1000}, '<itemref idref="a"/>'
    locked = '<e><CipherReference URI="EPUB/text/a%201.xhtml"/></e>'
    monkeypatch.setattr(document, "MAX_TEXT_BYTES", 8000)
    for content, message in [
        (b"plain text", "book: this is no EPUB"),
        (epub(chapter, '<itemref idref="b"/>'), "lacks a part"),
        (epub(chapter, spine, encryption=locked), "encrypted"),
        (epub(chapter, spine * 2), "Divide the book"),
    ]:
        with pytest.raises(UserError, match=message):
            outline(content, "epub")
    with pytest.raises(UserError, match="book is larger than"):
        read_content(io.BytesIO(b"a" * 8001), "book", None)


def ssml(body):
    parts = text_document(f"<speak>{body}</speak>", SETTINGS).parts
    return [(part.text, part.manner) if isinstance(part, Prose) else part for part in parts]


def test_ssml_gives_pauses_and_manners():
    body = (
        '<s>One<mark name="m"/></s><break time="250ms"/><voice name="ann"><prosody rate="200%" '
        'pitch="+12st" volume="-6dB">two <lang xml:lang="de">drei</lang></prosody></voice>'
        '<break strength="none"/><emphasis level="strong">four</emphasis>'
    )
    manner = Manner("ann", None, 2, 2, -6)
    assert ssml(body) == [
        *(Break.SENTENCE, ("One", Manner()), Break.SENTENCE, Silence(0.25), ("two", manner)),
        *(("drei", manner._replace(language="de")), Silence(0)),
        ("four", Manner(speed=0.8, decibels=4)),
    ]


@pytest.mark.parametrize(
    ("element", "text"),
    [
        ('<sub alias="the Web">WWW</sub>', "the Web"),
        ('<phoneme alphabet="ipa" ph="tə.ˈmɑː.toʊ">tomato</phoneme>', "[[ təˈmɑːtoʊ ]]"),
        ('<say-as interpret-as="characters">nasa12</say-as>', "N.A.S.A 1 2"),
        ('<say-as interpret-as="cardinal">1,547</say-as>', "one thousand five hundred forty-seven"),
        ('<say-as interpret-as="ordinal">3</say-as>', "third"),
        ('<say-as interpret-as="telephone">555-12</say-as>', "5 5 5, 1 2"),
        (
            '<say-as interpret-as="date" format="dmy">3/4/1990</say-as>',
            "April third nineteen ninety",
        ),
    ],
)
def test_ssml_substitutes_within_the_sentence(element, text):
    assert ssml(f"Say {element}.") == [(f"Say {text}.", Manner())]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<speak>\n<audio src="/etc/passwd"/></speak>', "line 2: <audio> is not supported"),
        ("<speak><amazon:effect>a</amazon:effect></speak>", "<amazon:effect> is not supported"),
        ("<speak>R&D</speak>", "write & as &amp;"),
        ('<speak><break time="2h"/></speak>', 'time="2h"'),
        ('<speak><break time="61s"/></speak>', "up to 60s"),
        ('<speak><prosody pitch="200Hz">a</prosody></speak>', 'pitch="200Hz"'),
        ('<speak><prosody contour="x">a</prosody></speak>', "not contour"),
        ('<speak><prosody rate="1%">a</prosody></speak>', "20% to 500%"),
        ('<speak><say-as interpret-as="bleep">a</say-as></speak>', "'bleep'"),
        ('<speak><sub alias="a"><s>b</s></sub></speak>', "only text"),
        ('<speak><voice gender="male">a</voice></speak>', "needs the attribute name"),
        ('<!DOCTYPE speak [<!ENTITY a "aaa">]><speak>&a;</speak>', "cannot be declared"),
    ],
)
def test_other_ssml_is_refused_by_name(text, message):
    with pytest.raises(UserError, match=message):
        text_document(text, SETTINGS)


_PIECES = [
    "<p>",
    "</p>",
    "<li>",
    "<ol>",
    "<tr>",
    "<td>",
    "<speak>",
    "</speak>",
    "<break/>",
    "<",
    "&",
]


@pytest.mark.parametrize("text_format", ["text", "markdown", "html", "ssml"])
@given(st.lists(st.sampled_from([*_PIECES, *"#*->|`\n\n  .1Aa"]), max_size=20).map("".join))
def test_any_text_is_read_or_refused(text_format, text):
    result = result_or_refusal(text_document, text, SETTINGS, text_format)
    assert isinstance(result, Document) or text_format == "ssml"
