import pytest

from utils.private_paths import values_without_home, with_home, without_home


@pytest.fixture(autouse=True)
def _logged_in_as_ann(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.setenv("LOGNAME", "ann")


@pytest.mark.parametrize(
    ("path", "shared"),
    [
        ("/home/ann", "~"),
        ("/home/ann/my models/bert", "~/my models/bert"),
        ("/scratch/ann/bert", "/scratch/$USER/bert"),
        ("/media/My Disk/ann/ann", "/media/My Disk/$USER/$USER"),
        ("/mnt/old/home/ann/bert", "/mnt/old/home/$USER/bert"),
        ("/home/anna/bert", "/home/anna/bert"),
        ("/data/corpus/ann.wav", "/data/corpus/ann.wav"),
        ("ann/bert", "ann/bert"),
        ("voices/ann", "voices/ann"),
        ("hf://ann/voices/ann/model", "hf://ann/voices/ann/model"),
        ("hf://datasets/ann/voices", "hf://datasets/ann/voices"),
    ],
)
def test_a_path_loses_the_home_and_the_login_and_is_found_again(path, shared):
    assert without_home(path) == shared
    assert with_home(shared) == path


def test_paths_are_found_in_sentences_and_in_nested_values():
    assert without_home("Read /home/ann/a.wav in /home/ann.") == "Read ~/a.wav in ~."
    assert values_without_home({"/home/ann/a": ["/home/ann/b", 2]}) == {"~/a": ["~/b", 2]}


def test_a_home_behind_a_link_is_known_by_both_names(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(tmp_path / "disk")
    monkeypatch.setenv("HOME", f"{tmp_path}/link/")
    assert without_home(f"{tmp_path}/link/a {tmp_path}/disk/b") == "~/a ~/b"


def test_the_root_folder_as_a_home_hides_nothing(monkeypatch):
    monkeypatch.setenv("HOME", "/")
    assert without_home("/data/bert") == "/data/bert"
