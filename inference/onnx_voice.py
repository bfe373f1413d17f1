"""Speaks a long text in ONNX Runtime, several sentences at a time.

On a CPU that is up to twice as fast as PyTorch, whose operations on one sentence are too small to
keep the cores busy. Exporting the voice takes a few seconds, which only a long text repays.
"""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from inference.formats.piper.graph import INPUT_NAMES, write_graph
from inference.voice import Voice
from utils.errors import UserError

_MAX_WORKERS = 2  # each holds a sentence's activations; further cores work within the sentences
_SENTENCES_AHEAD = 4 * _MAX_WORKERS

NumberedAudio = tuple[int, Future[Tensor]]  # a sentence's audio, with the number of its text


class OnnxVoice:
    """A `Voice` in ONNX Runtime.

    The graph is always traced from the voice's network, even if that was read from an ONNX file.
    Another tool's graph may compute something else, and may name other files to read.
    """

    def __init__(self, voice: Voice) -> None:
        self._voice = voice
        self._workers = min(_MAX_WORKERS, torch.get_num_threads())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads() // self._workers
        options.enable_mem_pattern = False  # it would keep a plan for each length of a sentence
        with tempfile.TemporaryDirectory() as folder:
            graph = Path(folder, "voice.onnx")
            write_graph(voice.model, voice.card, graph)
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"]
            )

    def streams(
        self, texts: Sequence[str], speaker: str | None, controls: Mapping[str, Any]
    ) -> Iterator[Iterator[Tensor]]:
        """For each text, what `Voice.stream` yields or raises. Read the streams in their order."""
        settings = self._voice.synthesis_settings(**controls)
        scales = [settings["noise"], 1 / settings["speed"], settings["duration_noise"]]
        shared_inputs = [np.array(scales, dtype=np.float32)]
        if len(self._session.get_inputs()) == len(INPUT_NAMES):  # a lone speaker has no id
            shared_inputs.append(np.array([self._voice.speaker_id(speaker)]))
        with ThreadPoolExecutor(self._workers) as pool:
            sentences = self._submit_sentences(pool, texts, controls.get("language"), shared_inputs)
            for _, text_sentences in groupby(_prefetched(sentences), key=itemgetter(0)):
                audios = (future.result() for _, future in text_sentences)
                yield self._voice.with_pauses(audios, controls["pause"])

    def _submit_sentences(
        self,
        pool: ThreadPoolExecutor,
        texts: Sequence[str],
        language: str | None,
        shared_inputs: Sequence[np.ndarray],
    ) -> Iterator[NumberedAudio]:
        for number, text in enumerate(texts):
            try:
                sentences = self._voice.sentences(text, language)
            except UserError as error:  # to be raised when this text's turn comes
                failure: Future[Tensor] = Future()
                failure.set_exception(error)
                yield number, failure
                continue
            for tokens in sentences:
                yield number, pool.submit(self._speak, tokens, shared_inputs)

    def _speak(self, tokens: list[int], shared_inputs: Sequence[np.ndarray]) -> Tensor:
        inputs = [np.array([tokens]), np.array([len(tokens)]), *shared_inputs]
        audio, *_ = self._session.run(None, dict(zip(INPUT_NAMES, inputs, strict=False)))
        return torch.from_numpy(audio).flatten()


def _prefetched(sentences: Iterable[NumberedAudio]) -> Iterator[NumberedAudio]:
    """Yields the sentences unchanged, but draws them early, so that the workers never wait."""
    waiting: deque[NumberedAudio] = deque()
    for sentence in sentences:
        waiting.append(sentence)
        if len(waiting) > _SENTENCES_AHEAD:
            yield waiting.popleft()
    yield from waiting
