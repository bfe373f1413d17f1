"""Builds or loads a transformers language model and its tokenizer, and readies it for speech."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version

from data.speechlm.vocabulary import Vocabulary
from inference.frozen_models import loading
from models.speechlm.row_attention import ROWS, attend_in_rows, takes_row_attention
from models.speechlm.settings import SpeechLmSettings
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard, has_our_card

_OLDEST = Version("5.27")  # earlier ones name the cache otherwise


def load_whole() -> None:
    """Under ZeRO 3, transformers would shard each model as it loads it, and wait for all ranks."""
    from transformers.integrations.deepspeed import unset_hf_deepspeed_config

    unset_hf_deepspeed_config()


def new_config(settings: SpeechLmSettings, max_tokens: int) -> Any:
    """Of a model type, or of a model in a folder or on the hub, with `sizes` over its own."""
    name, key = settings.architecture, "model.architecture"
    if name is None:
        raise UserError(f"Set {key}, such as to llama, or name a pretrained_model.")
    with loading(name, key) as transformers:
        types = transformers.CONFIG_MAPPING
        if name in types:
            kind, values = name, {}
        else:
            stored = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            kind, values = stored.model_type, _without_ours(stored)
        usual = types[kind]()
    known = [*usual.to_dict(), *usual.attribute_map]
    for size in settings.sizes:
        if size not in known:
            raise UserError(
                f"model.sizes: {kind} has no '{size}'.{suggestion(size, known)} Null removes a key."
            )
    has_context = "max_position_embeddings" in known and not values
    wanted = {"max_position_embeddings": max_tokens} if has_context else {}
    if "num_key_value_heads" in known and "num_attention_heads" in settings.sizes:
        wanted["num_key_value_heads"] = settings.sizes["num_attention_heads"]
    renamed = {usual.attribute_map.get(k, k): v for k, v in (wanted | settings.sizes).items()}
    try:
        return types[kind](**values | renamed)
    except Exception as error:  # transformers' validators raise errors of their own
        raise UserError(f"model.sizes: {' '.join(str(error).split())[:300]}") from None


def new_transformer(config: Any, vocabulary: Vocabulary) -> Any:
    config.vocab_size, config.bos_token_id = len(vocabulary.tokenizer), None
    config.pad_token_id, config.eos_token_id = None, vocabulary.end
    with loading(config.model_type, "model.architecture") as transformers:
        try:
            transformer = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
            transformer(torch.arange(4)[None])  # some sizes only clash when they are used
        except (RuntimeError, TypeError, ArithmeticError) as error:
            reason = str(error).splitlines()[0][:200]
            raise UserError(f"model.sizes: these make no {config.model_type}: {reason}") from None
    return transformer


def stored_transformer(source: str, key: str) -> Any:
    """From a folder or the hub, whether it is one of ours or a text model."""
    with loading(source, key) as transformers:
        transformer, report = transformers.AutoModelForCausalLM.from_pretrained(
            source,
            dtype=torch.float32,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,  # so that they are reported, and named below
            output_loading_info=True,
        )
    misfits = [*report["missing_keys"], *(own[0] for own in report["mismatched_keys"])]
    if misfits:
        raise UserError(f"{key}: {source} lacks weights that fit {some_of(sorted(misfits), 3)}.")
    return transformer


def stored_tokenizer(source: str, key: str) -> Any:
    with loading(source, key) as transformers:
        # For some model types, AutoTokenizer puts that type's own rules over the stored ones.
        is_ours = has_our_card(Path(source))
        reader = transformers.PreTrainedTokenizerFast if is_ours else transformers.AutoTokenizer
        try:
            tokenizer = reader.from_pretrained(source, trust_remote_code=False)
        except Exception as error:  # the tokenizers library raises no narrower kind
            raise ValueError(f"its tokenizer is missing or damaged: {error}") from None
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(f"{key}: {source} has no tokenizer that the tokenizers library can store.")
    if not tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise UserError(f"{key}: {source} has no tokenizer.")
    tokenizer.chat_template = None
    return tokenizer


def choose_attention(transformer: Any, name: str | None = None) -> None:
    """By its name in transformers. `None` is ours, where the model can take it."""
    import transformers

    if Version(transformers.__version__) < _OLDEST:
        raise UserError(
            f"The speech language model needs transformers {_OLDEST} or later, and this is "
            f"{transformers.__version__}. Update it with:\n  pip install -U transformers"
        )
    transformers.AttentionInterface.register(ROWS, attend_in_rows)
    if name in (None, ROWS):
        _try_row_attention(transformer)
    else:
        try:
            transformer.set_attn_implementation(name)
        except (ValueError, ImportError) as error:
            raise UserError(f"attention: {str(error).splitlines()[0][:300]}") from None
    if name and transformer.config._attn_implementation != name:
        raise UserError(f"attention: {transformer.config.model_type} cannot take '{name}'.")


@torch.no_grad()
def _try_row_attention(transformer: Any) -> None:
    """It stays only if the model then computes what it did."""
    if not takes_row_attention(transformer.eval()):
        return
    tokens = torch.arange(3, 11, device=transformer.device)[None]
    before = transformer(tokens, use_cache=False).logits
    transformer.set_attn_implementation(ROWS)
    with suppress(NotImplementedError):
        if transformer(tokens, use_cache=False).logits.allclose(before, atol=1e-3):
            return
    transformer.set_attn_implementation("sdpa")


def described(transformer: Any) -> dict[str, Any]:
    """What plain transformers needs in `config.json`."""
    return _without_ours(transformer.config) | {"architectures": [type(transformer).__name__]}


def _without_ours(config: Any) -> dict[str, Any]:
    values = json.loads(config.to_json_string())
    return {key: value for key, value in values.items() if key not in ModelCard.model_fields}
