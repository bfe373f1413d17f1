import pytest
import speech_lms
from mock_hub import HANG_UP, serving

from inference.formats.hub import local_path
from inference.frozen_models import from_pretrained
from inference.speechlm.networks import stored_tokenizer, stored_transformer
from training.speechlm.pretrained import load_pretrained
from training.speechlm.settings import SpeechLmRunSettings
from utils.errors import UserError

FILES = {
    "piper": ["voice.onnx", "voice.onnx.json"],
    "vits": ["G_9.pth", "config.json", "D_9.pth"],
    "styles": ["a.safetensors", "config.json", "style_vectors.npy"],
    "run/model": ["config.json", "model.safetensors", "training.json", "training.safetensors"],
}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path / "cache") as server:
        server.private = False
        for folder, names in FILES.items():
            for name in names:
                server.put(f"{folder}/{name}", f'{{"format_version": 1, "is": "{name}"}}'.encode())
        yield server


def fetched(path):
    local = local_path(f"hf://me/voices/{path}", for_training=True)
    files = (local if local.is_dir() else local.parent).rglob("*")
    return {file.name for file in files if file.is_file()}


@pytest.mark.parametrize("folder", FILES)
def test_a_folder_stands_for_its_one_model_and_works_offline_afterwards(hub, folder):
    path = folder.removesuffix("/model")
    assert fetched(path) == set(FILES[folder])
    hub.refuse(HANG_UP)
    assert fetched(path) == set(FILES[folder])


@pytest.mark.parametrize("status", [HANG_UP, 504, 429, 403])
@pytest.mark.parametrize(
    ("path", "file"),
    [
        ("vits/G_9.pth", "D_9.pth"),
        ("styles/a.safetensors", "style_vectors.npy"),
        ("run/model", "training.json"),
    ],
)
def test_only_a_404_means_that_a_file_is_absent(hub, path, file, status):
    hub.refuse(status, file)
    with pytest.raises(UserError, match=f"Cannot fetch {file} for"):
        fetched(path)
    hub.refuse(404, file)  # without the hub's error code, as from a mirror
    assert file not in fetched(path)


def test_a_model_that_was_cached_for_speaking_does_not_train_offline_without_its_parts(hub):
    cached = local_path("hf://me/voices/vits/G_9.pth")
    hub.refuse(HANG_UP)
    assert local_path("hf://me/voices/vits/G_9.pth") == cached
    with pytest.raises(UserError, match=r"Cannot fetch D_9\.pth"):
        fetched("vits/G_9.pth")


def test_a_failure_is_told_by_its_true_cause(hub):
    hub.put("piper/other.onnx", b"")
    for path, expected in (("piper", "Name one: other.onnx, voice"), ("x.onnx", "no model there")):
        with pytest.raises(UserError, match=expected):
            fetched(path)
    hub.refuse(504, "run/model/")  # after run/config.json was found to be absent
    with pytest.raises(UserError, match="answered 504"):
        fetched("run")
    with pytest.raises(UserError, match="write it as hf://owner/repo"):
        local_path("hf://me")


@pytest.mark.parametrize(
    ("repository", "expected"),
    [
        ("models/me/voices", "/me/voices/resolve/main"),
        ("me/voices@refs/pr/3", "/me/voices/resolve/refs%2Fpr%2F3"),
        ("datasets/me/voices@v2", "/datasets/me/voices/resolve/v2"),
    ],
)
def test_an_address_is_read_as_the_hub_reads_it(hub, repository, expected):
    local_path(f"hf://{repository}/piper/voice.onnx")
    assert f"GET {expected}/piper/voice.onnx" in hub.requests


def test_a_tokenizer_is_not_loaded_without_its_config_after_a_time_out(hub, bert):
    hub.publish(bert)
    hub.refuse(HANG_UP, "tokenizer_config")
    with pytest.raises(UserError, match="tokenizer_config"):
        from_pretrained("AutoTokenizer", "me/voices", "key")
    for refusal in (None, 500):
        hub.refuse(refusal)
        assert from_pretrained("AutoTokenizer", "me/voices", "key").tokenize("Hi") == ["H", "##i"]


def test_a_text_model_is_found_by_any_address(hub, tmp_path):
    speech_lms.write_text_model(tmp_path / "hub" / "text")
    hub.publish(tmp_path / "hub")
    address = "hf://models/me/voices@refs/pr/3/text"
    config = SpeechLmRunSettings(train_data="demo", batch_size=1, pretrained_model=address)
    source = load_pretrained(config, None).source
    assert stored_transformer(source, "key").config.vocab_size == len(
        stored_tokenizer(source, "key")
    )
    assert not [request for request in hub.requests if "/main" in request]
