"""A folder that transformers' `VitsModel` and `VitsTokenizer` saved, such as an MMS-TTS voice."""

import math
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt, RootModel
from torch import Tensor

from inference.formats.foreign_json import Foreign, Id, by_id, read_foreign_json
from inference.formats.pickles import read_pickle
from inference.formats.vits.names import WEIGHT_NORM, Rules, count, numbered_blocks, renamed
from inference.formats.vits.weights import speaker_count, vits_from, with_substitutes
from utils.console import logger
from utils.model_folder import CARD, WEIGHTS, read_tensors
from utils.pretrained import Pretrained

PICKLED_WEIGHTS = "pytorch_model.bin"
VOCABULARY = "vocab.json"
TOKENIZER = "tokenizer_config.json"

_NAMES: Rules = [
    (r"^embed_speaker", "speakers"),
    (r"embed_tokens", "embedding"),
    (r"\.encoder\.layers", ".layers"),
    (r"\.q_proj", ".query"),
    (r"\.k_proj", ".key"),
    (r"\.v_proj", ".value"),
    (r"emb_rel_k", "relative_keys"),
    (r"emb_rel_v", "relative_values"),
    (r"final_layer_norm", "output_norm"),
    (r"layer_norm", "attention_norm"),
    (r"feed_forward\.conv_1", "expand"),
    (r"feed_forward\.conv_2", "contract"),
    (r"^flow\.flows", "flow.couplings"),
    (r"in_layers", "gates"),
    (r"res_skip_layers", "outputs"),
    (r"upsampler\.(\d+)", r"stages.\1.upsample"),
    (r"convs1", "dilated"),
    (r"convs2", "undilated"),
    (r"^duration_predictor", "durations"),
    (r"^durations\.post_flows", "durations.posterior_flow"),
    (r"^durations\.flows", "durations.flow"),
    (r"flow\.0\.translate", "flow.shift"),
    (r"flow\.0\.log_scale", "flow.log_scale"),
    (r"(durations\.\w*flow)\.(\d+)", lambda m: f"{m[1]}.couplings.{int(m[2]) - 1}"),
    (r"^durations\.post_", "durations.posterior_net."),
    (r"^durations\.(conv_[a-z]+)", r"durations.text_net.\1"),
    (r"^durations\.(conv|norm)_(\d)", lambda m: f"durations.{m[1]}s.{int(m[2]) - 1}"),
    (r"conv_dds\.convs_dilated\.(\d+)", r"layers.\1.depthwise"),
    (r"conv_dds\.convs_pointwise\.(\d+)", r"layers.\1.pointwise"),
    (r"conv_dds\.norms_1\.(\d+)", r"layers.\1.depthwise_norm"),
    (r"conv_dds\.norms_2\.(\d+)", r"layers.\1.pointwise_norm"),
    (r"conv_pre", "input"),
    (r"\.(conv_post|conv_proj|out_proj|project|proj)\.", ".output."),
    (r"\.cond(_layer)?\.", ".speaker."),
    *WEIGHT_NORM,
]


class _Config(Foreign):
    sampling_rate: int = 16000
    spectrogram_bins: PositiveInt = 513
    upsample_rates: list[PositiveInt] = [8, 8, 2, 2]
    resblock_dilation_sizes: list[list[PositiveInt]] = [[1, 3, 5]] * 3
    speaking_rate: float = 1.0
    noise_scale: float = 0.667
    noise_scale_duration: float = 0.8
    # Other values would change the result, and no tensor's shape would show it.
    hidden_act: Literal["relu"] = "relu"
    wavenet_dilation_rate: Literal[1] = 1
    leaky_relu_slope: Literal[0.1] = 0.1  # type: ignore[valid-type]
    duration_predictor_tail_bound: Literal[5] = 5


class _Tokenizer(Foreign):
    add_blank: bool = True
    normalize: bool = True  # puts the text in lower case
    phonemize: bool = True
    is_uroman: bool = False
    language: str | None = None


def read_transformers_vits(folder: Path) -> Pretrained:
    config = read_foreign_json(folder / CARD, _Config)
    tokenizer = read_foreign_json(folder / TOKENIZER, _Tokenizer)
    vocabulary = read_foreign_json(folder / VOCABULARY, RootModel[dict[str, Id]]).root
    if tokenizer.is_uroman:
        logger.warning(f"{folder} reads only text that was romanised, as the uroman tool does.")
    tensors = read_transformers_weights(folder)
    names = list(tensors)
    blocks = numbered_blocks(names, "decoder.resblocks.", count(names, "decoder.upsampler."))
    weights = {renamed(name, [*blocks, *_NAMES]): tensor for name, tensor in tensors.items()}
    phonemizer = "letters" if tokenizer.normalize else "written"
    letters = {"phonemizer": phonemizer, "language": tokenizer.language}
    window = 2 * (config.spectrogram_bins - 1)
    voice = vits_from(
        folder,
        weights,
        config.upsample_rates,
        config.resblock_dilation_sizes,
        audio={
            "sample_rate": config.sampling_rate,
            "n_fft": window,
            "win_length": window,
            "hop_length": math.prod(config.upsample_rates),
        },
        text={} if tokenizer.phonemize else letters,
        symbols=by_id(vocabulary),
        token_layout="blanks" if tokenizer.add_blank else "plain",
        speakers=by_id({}, speaker_count(weights)),
        synthesis={
            "speed": config.speaking_rate,
            "noise": config.noise_scale,
            "duration_noise": config.noise_scale_duration,
        },
    )
    # MMS-TTS learnt Romanian's ț with a cedilla, so the tokenizer respells it.
    substitutes = {"ț": "ţ"} if tokenizer.language == "ron" and "ţ" in vocabulary else {}
    return with_substitutes(voice, substitutes, str(folder / TOKENIZER))


def read_transformers_weights(folder: Path) -> dict[str, Tensor]:
    pickled = (folder / PICKLED_WEIGHTS).exists() and not (folder / WEIGHTS).exists()
    return read_pickle(folder / PICKLED_WEIGHTS) if pickled else read_tensors(folder / WEIGHTS)
