import re
from urllib.parse import unquote

import pytest
from support import prepare, succeeds, write_corpus

from data import report


@pytest.mark.parametrize(("out", "link_count"), [("quillfeather/out", 1), ("elsewhere", 0)])
def test_the_report_names_no_home_and_links_where_it_can(tmp_path, monkeypatch, out, link_count):
    monkeypatch.setenv("HOME", str(tmp_path / "quillfeather"))
    monkeypatch.setattr(report, "_PLAYERS", 0)
    corpus = write_corpus(tmp_path / "quillfeather" / "my corpus", clips=6)
    (corpus / "wavs/clip1.wav").unlink()
    (corpus / "wavs/clip2.wav").write_bytes(b"")
    succeeds(prepare(corpus, "--out", tmp_path / out))
    page = (tmp_path / out / "report.html").read_text(encoding="utf-8")
    assert "quillfeather" not in page
    assert "~/my corpus/wavs/clip2.wav" in page
    links = re.findall(r'href="([^"]*clip2[^"]*)"', page)
    targets = [(tmp_path / out / unquote(link)).resolve() for link in links]
    assert targets == [corpus / "wavs/clip2.wav"] * link_count
