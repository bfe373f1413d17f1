import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from utils.errors import UserError
from utils.outputs import OutputFolder, refuse_replacing_inputs, safe_stem

NAMES = st.text(st.characters() | st.sampled_from("./\\"), max_size=300)


def write(folder, **contents):
    outputs = OutputFolder(folder, "tool.py")
    for name, content in contents.items():
        with outputs.writing(name) as aside:
            aside.write_text(content)
    return outputs


@given(NAMES, NAMES)
def test_any_name_gives_a_file_of_its_own_inside_the_folder(tmp_path_factory, first, second):
    folder = tmp_path_factory.mktemp("names")
    write(folder, **{f"{safe_stem(name)}.TextGrid": "" for name in (first, second)})
    assert len(list(folder.glob("[!.]*.TextGrid"))) == len({first, second})


def test_ordinary_names_are_kept_and_similar_ones_stay_apart():
    assert [safe_stem(name) for name in ("LJ001-0001", "ann 1.2", "音")] == [
        "LJ001-0001",
        "ann 1.2",
        "音",
    ]
    assert len(set(map(safe_stem, ["a/b", "a_b", "a:b", "x" * 300, "x" * 301]))) == 5


def test_an_edit_during_the_work_is_kept(tmp_path):
    outputs = write(tmp_path, a="first")
    outputs.refuse_replacing(["a"])
    (tmp_path / "a").write_text("mine")
    with pytest.raises(UserError, match="edited since: a"), outputs.writing("a") as aside:
        aside.write_text("second")
    assert (tmp_path / "a").read_text() == "mine"


def test_a_torn_ledger_still_knows_the_earlier_and_the_later_files(tmp_path):
    write(tmp_path, a="1")
    with (tmp_path / ".written-by-tool.jsonl").open("ab") as ledger:
        ledger.write(b'{"name": "b\0\0\xff')
    write(tmp_path, c="3")
    write(tmp_path, d="4").remove_stale()
    assert [path.name for path in tmp_path.glob("?")] == ["d"]


def test_a_ledger_from_elsewhere_removes_nothing_outside_its_folder(tmp_path):
    write(tmp_path, a="1")
    (tmp_path / "out").mkdir()
    ledger = (tmp_path / ".written-by-tool.jsonl").read_text().replace('"a"', '"../a"')
    (tmp_path / "out/.written-by-tool.jsonl").write_text(ledger)
    write(tmp_path / "out", b="2").remove_stale()
    assert (tmp_path / "a").exists()


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_known_under_another_name(tmp_path, link):
    (tmp_path / "input").touch()
    link(tmp_path / "input", tmp_path / "output")
    refuse_replacing_inputs("-o", tmp_path / "new", [tmp_path / "input", None])
    with pytest.raises(UserError, match="would replace the input"):
        refuse_replacing_inputs("-o", tmp_path / "output", [None, tmp_path / "input"])
