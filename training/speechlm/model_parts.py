"""A speech language model run's codec, vocabulary and network: new, pretrained or continued."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from data.clips import Clip
from data.speechlm.vocabulary import Vocabulary, plain_tokenizer
from inference.speechlm import networks
from inference.speechlm.codecs import Codec, FittedCodec, open_codec
from inference.vocoder import GRIFFIN_LIM
from models.speechlm.adapting import grow_vocabulary, with_lora
from models.speechlm.embeddings import embed_vectors, vectors_for_steps
from models.speechlm.model import SpeechLm, context_of
from models.speechlm.row_attention import ROWS
from models.speechlm.settings import MEL_CODEC
from training.speechlm.codec_fitting import fit_or_read
from training.speechlm.pretrained import KEY
from training.speechlm.settings import SpeechLmRunSettings
from training.speechlm.user_codec import user_codec_class
from utils.console import logger
from utils.errors import UserError
from utils.extras import require
from utils.run.folder import Run
from utils.run.hardware.compiling import compiles
from utils.run.hardware.processes import from_all


class ModelParts:
    """The codec, vocabulary and transformer. A fitted codec is unusable until `fit_codec`."""

    def __init__(self, run: Run[SpeechLmRunSettings]) -> None:
        config = self._config = run.config
        stored = run.pretrained
        self._run = run
        self._source = str(run.checkpoint.folder) if run.checkpoint else stored and stored.source
        self._is_ours = bool(run.checkpoint or (stored and stored.weights))
        self._key = "log_dir" if run.checkpoint else KEY
        if config.lora.rank and not self._source:
            raise UserError("lora adapts a pretrained_model. Name one, or set lora.rank to null.")
        packages = ["transformers", "peft"] if config.lora.rank else ["transformers"]
        require("The speech language model", *packages)
        networks.disable_sharded_loading()

        settings = config.model.codec
        device = run.accelerator.device
        vocoder = config.vocoder or (GRIFFIN_LIM if settings.name == MEL_CODEC else None)
        if run.inherited and run.inherited.edited_by and not settings.script:
            script, class_name = run.inherited.editor
            raise UserError(
                f"The codec of {self._source} is {class_name} in {script}. If you trust that file, "
                "set model.codec.script to it."
            )
        user_class = user_codec_class(settings)
        self.codec: Codec = open_codec(
            settings, config.audio, vocoder, "this run", device, user_class
        )
        if self._source:
            tokenizer = networks.stored_tokenizer(self._source, self._key)
        else:
            tokenizer = plain_tokenizer()
        self.vocabulary = Vocabulary(tokenizer, self.codec.codebook_sizes, config.model.interleaved)
        self.transformer = self._transformer()
        context = context_of(self.transformer.config) or config.max_row_tokens
        self.max_tokens = min(config.max_row_tokens, context)
        if self.max_tokens < 2 + self.codec.codebooks:
            raise UserError(f"A row of {self.max_tokens} tokens holds no frame of model.codec.")

    def _transformer(self) -> Any:
        torch.manual_seed(self._config.seed)  # alike on every process
        if not self._source:
            sizes = networks.new_config(self._config.model, self._config.max_row_tokens)
            return networks.new_transformer(sizes, self.vocabulary)
        transformer = networks.stored_transformer(self._source, self._key)
        if not self._is_ours:
            grow_vocabulary(transformer, self.vocabulary.added.start, self.vocabulary.added.stop)
            transformer.config.eos_token_id = self.vocabulary.end
        return transformer

    def fit_codec(self, clips: Sequence[Clip]) -> None:
        """Call on every process. A model of ours keeps its codec, unless `adapt_codec` is set."""
        codec = self.codec
        accelerator = self._run.accelerator
        if not isinstance(codec, FittedCodec):
            return
        adapts = self._is_ours and self._config.adapt_codec and not self._run.checkpoint
        if self._is_ours:
            codec.read(Path(str(self._source)))
        if self._is_ours and not adapts:
            return
        if not clips:
            raise UserError("This codec is fitted to speech, and train_data holds only text.")
        if accelerator.is_main_process:
            fit_or_read(codec, clips, self._config, accelerator.device, adapts)
        # Machines round differently, so all take the first one's.
        codec.network.load_state_dict(from_all(codec.network.state_dict())[0])

    def embed_new_tokens(self, network: SpeechLm) -> None:
        """Call after `fit_codec`. A model of ours keeps the embeddings that it has learnt."""
        if self._is_ours:
            return
        vocabulary = self.vocabulary
        vectors = dict(zip(vocabulary.codebooks, self.codec.code_vectors(), strict=False))
        if vocabulary.durations:
            vectors[vocabulary.durations] = vectors_for_steps(len(vocabulary.durations))
        torch.manual_seed(self._config.seed)  # alike on every process
        embed_vectors(network.transformer, vocabulary.added, vectors)

    def network(self) -> SpeechLm:
        config = self._config
        transformer = self.transformer
        if not compiles(self._run.accelerator):
            networks.choose_attention(transformer, config.attention)
        elif config.attention == ROWS:
            raise UserError("attention: rows would compile anew for each batch. Set it to null.")
        else:
            default = transformer.config._attn_implementation
            networks.choose_attention(transformer, config.attention or default)
        if config.gradient_checkpointing:
            if not transformer.supports_gradient_checkpointing:
                raise UserError(f"gradient_checkpointing: {type(transformer).__name__} has none.")
            transformer.activation_checkpointing_enable()
        if config.lora.rank:
            try:
                transformer = with_lora(transformer, config.lora, self.vocabulary.added)
            except (ValueError, TypeError) as error:
                raise UserError(f"lora.targets: {str(error).splitlines()[0][:300]}") from None
            trained, whole = transformer.get_nb_trainable_parameters()
            logger.info(f"Trainable: {trained:,} of {whole:,} parameters, {trained / whole:.2%}")
        model = SpeechLm(transformer).to(self._run.accelerator.device).train()
        kind = transformer.config.model_type
        if not model.keeps_rows_apart(packed=False):
            raise UserError(
                f"This {kind} model is not causal: it sees the tokens that it predicts."
            )
        if config.pack and not model.keeps_rows_apart():
            raise UserError(f"This {kind} model cannot keep packed rows apart. Set pack to false.")
        return model
