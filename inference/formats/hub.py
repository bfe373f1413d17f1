"""Downloads what an `hf://owner/repo/path` address names, into Hugging Face's own cache."""

import re
from functools import partial
from pathlib import Path, PurePosixPath

import huggingface_hub
from huggingface_hub.errors import HfUriError

from inference.formats.hifigan_files import PREPROCESSOR
from inference.formats.style_bert_vits2.config import STYLE_VECTORS
from inference.formats.vits.transformers_folders import PICKLED_WEIGHTS, TOKENIZER, VOCABULARY
from utils.checkpoint_format import STATE, TENSORS
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import BESIDE_A_LANGUAGE_MODEL, CARD, CODEC, WEIGHTS, has_our_card
from utils.settings import HUB

MODEL_SUFFIXES = (".onnx", ".ckpt", ".pth")
_HIFIGAN_NAME = re.compile(r"g_\d+|generator(_\w+)?(\.pt|\.pth\.tar)?")  # as its authors name them


def is_model_file(name: str) -> bool:
    """Whether a file of this name is a model by itself, and not a part of a model folder."""
    if name in (WEIGHTS, TENSORS, CODEC):
        return False
    return name.endswith((*MODEL_SUFFIXES, ".safetensors")) or bool(_HIFIGAN_NAME.fullmatch(name))


def config_names(model_name: str) -> list[str]:
    """The names that a model file's config may have, by preference."""
    return [f"{model_name}.json", f"{Path(model_name).stem}.json", CARD]


def discriminator_files(model_name: str) -> list[str]:
    """The files that training saves beside a generator's, with the waveform discriminator first."""
    prefixes = {"g_": ["do_"], "G_": ["D_", "DUR_", "WD_"]}.get(model_name[:2], [])
    return [prefix + model_name[2:] for prefix in prefixes]


def local_path(source: Path | str, for_training: bool = False) -> Path:
    """The path of a model file or folder. One on the hub is downloaded, with what it needs."""
    if not str(source).startswith(HUB):
        return Path(source).expanduser()
    try:
        address = huggingface_hub.parse_hf_uri(str(source))
    except HfUriError:
        raise UserError(f"{source}: write it as hf://owner/repo or hf://owner/repo/path.") from None
    logger.info(f"Fetching {source}")
    repository = _Repository(address)
    path = PurePosixPath(address.path_in_repo.replace(".onnx.json", ".onnx"))
    local = None
    if is_model_file(path.name):
        local = repository.model_file(path, for_training)
    # A name without a suffix, such as `generator`, may be a folder's too.
    if local is None and not (is_model_file(path.name) and path.suffix):
        folder = path.parent if path.name in (CARD, WEIGHTS, PICKLED_WEIGHTS) else path
        local = repository.model_folder(folder, for_training)
        local = local or repository.model_folder(folder / "model", for_training)
    if local is None:
        raise UserError(
            f"Cannot fetch {source}: {repository.failures[0][:200]}\n"
            "Check the connection and the address, which names a voice file or a model's folder. "
            "A private repository needs `hf auth login`."
        )
    return local


class _Repository:
    """Downloads from one repository. Each method returns `None` if it finds nothing."""

    def __init__(self, address: huggingface_hub.HfUri) -> None:
        self._download = partial(
            huggingface_hub.hf_hub_download,
            address.id,
            repo_type=address.type,
            revision=address.revision,
        )
        self.failures: list[str] = []

    def model_file(self, path: PurePosixPath, for_training: bool) -> Path | None:
        file = self._download_first(path.parent, path.name)
        if file is None:
            return None
        self._download_first(path.parent, *config_names(path.name))
        if for_training:
            for name in discriminator_files(path.name):
                self._download_first(path.parent, name)
        if path.suffix == ".safetensors":
            self._download_first(path.parent, STYLE_VECTORS)
        return file

    def model_folder(self, folder: PurePosixPath, for_training: bool) -> Path | None:
        card = self._download_first(folder, CARD)
        if not (card and self._download_first(folder, WEIGHTS, PICKLED_WEIGHTS)):
            return None
        if has_our_card(card.parent):
            names = [STATE, TENSORS] if for_training else []
            if b'"speechlm"' in card.read_bytes():
                names += BESIDE_A_LANGUAGE_MODEL
        else:
            names = [VOCABULARY, TOKENIZER, PREPROCESSOR]
        for name in names:
            self._download_first(folder, name)
        return card.parent

    def _download_first(self, folder: PurePosixPath, *names: str) -> Path | None:
        for name in names:
            try:
                return Path(self._download(str(folder / name)))
            except Exception as error:  # its HTTP library, whose errors differ, varies by version
                self.failures.append(str(error).strip().partition("\n")[0] or repr(error))
        return None
