"""Downloads what an `hf://owner/repo/path` address names, into Hugging Face's own cache."""

import re
from pathlib import Path, PurePosixPath

import huggingface_hub

from inference.formats.hifigan_files import PREPROCESSOR
from inference.formats.style_bert_vits2.config import STYLE_VECTORS
from inference.formats.vits.transformers_folders import PICKLED_WEIGHTS, TOKENIZER, VOCABULARY
from utils.checkpoint_format import STATE, TENSORS
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import BESIDE_A_LANGUAGE_MODEL, CARD, CODEC, WEIGHTS, has_our_card

_ADDRESS = re.compile(r"hf://(?:(dataset)s/)?([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.*))?")
FILE_KINDS = (".onnx", ".ckpt", ".pth")
_HIFIGAN = re.compile(r"g_\d+|generator(_\w+)?(\.pt|\.pth\.tar)?")  # as its authors name them


def is_voice_file(name: str) -> bool:
    """Whether a file stands for a voice by itself, and not as a part of its folder."""
    if _HIFIGAN.fullmatch(name):
        return True
    return name.endswith((*FILE_KINDS, ".safetensors")) and name not in (WEIGHTS, TENSORS, CODEC)


def companions(name: str) -> list[str]:
    """What may lie beside a voice file: its configs by preference, then its discriminator."""
    configs = [f"{name}.json", f"{Path(name).stem}.json", CARD]
    return [*configs, re.sub("^g_", "do_", re.sub("^G_", "D_", name))]


def fetch(address: str, for_training: bool) -> Path:
    """The local copy of a voice file and of its `companions`, or of a model folder."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise UserError(f"{address}: write it as hf://owner/repo, or hf://owner/repo/path.")
    kind, repo, revision, inside = parts.groups()
    path, reasons = PurePosixPath((inside or "").replace(".onnx.json", ".onnx")), []

    def first(folder: PurePosixPath, *names: str) -> Path | None:
        for name in names:
            try:
                place = str(folder / name)
                return Path(
                    huggingface_hub.hf_hub_download(repo, place, repo_type=kind, revision=revision)
                )
            except Exception as error:  # its HTTP library, whose errors differ, varies by version
                reasons.append(str(error).strip().partition("\n")[0] or repr(error))
        return None

    logger.info(f"Fetching {address}")
    if is_voice_file(path.name) and (file := first(path.parent, path.name)):
        *configs, judges = companions(path.name)
        first(path.parent, *configs)
        prefixes = ("do",) if judges.startswith("do_") else ("D", "DUR", "WD")
        for prefix in prefixes if for_training and judges != path.name else ():
            first(path.parent, prefix + path.name[1:])
        if path.suffix == ".safetensors":
            first(path.parent, STYLE_VECTORS)
        return file
    if not (is_voice_file(path.name) and path.suffix):  # `generator` may be a folder's name too
        path = path.parent if path.name in (CARD, WEIGHTS, PICKLED_WEIGHTS) else path
        for folder in (path, path / "model"):
            if (card := first(folder, CARD)) and first(folder, WEIGHTS, PICKLED_WEIGHTS):
                is_ours = has_our_card(card.parent)
                theirs = VOCABULARY, TOKENIZER, PREPROCESSOR
                for name in (STATE, TENSORS) * for_training if is_ours else theirs:
                    first(folder, name)
                if is_ours and b'"speechlm"' in card.read_bytes():
                    for name in BESIDE_A_LANGUAGE_MODEL:
                        first(folder, name)
                return card.parent
    raise UserError(
        f"Cannot fetch {address}: {reasons[0][:200]}\nCheck the connection and the address, which "
        "names a voice file or a model's folder. A private repository needs `hf auth login`."
    )
