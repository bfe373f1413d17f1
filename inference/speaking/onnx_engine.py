"""Speaks in ONNX Runtime.

On a CPU that is up to twice as fast as PyTorch, whose operations on one sentence are too small to
keep the cores busy. Exporting the voice takes a few seconds, which only a long text or a server
repays.
"""

import copy
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from inference.base_voice import BaseVoice
from inference.formats.piper.graph import INPUT_NAMES, write_graph
from inference.speaking.narration import Engine, Line
from inference.voice import Voice

_MAX_WORKERS = 2  # each holds a sentence's activations; further cores work within the sentences
_SENTENCES_AHEAD = 4 * _MAX_WORKERS

NumberedAudio = tuple[int, int, Future[Tensor]]  # with the indices of its text and its line


class OnnxEngine:
    """A `Voice` in ONNX Runtime.

    If it `works_ahead`, it speaks several sentences at a time, which ends a long text soonest.
    Otherwise all cores speak each sentence when it is asked for, which begins a text soonest.

    The graph is always traced from the voice's network, even if that was read from an ONNX file.
    Another tool's graph may compute something else, and may name other files to read.
    """

    def __init__(self, voice: Voice, works_ahead: bool) -> None:
        self._voice = voice
        self._works_ahead = works_ahead
        self._workers = min(_MAX_WORKERS, torch.get_num_threads()) if works_ahead else 1
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads() // self._workers
        options.enable_mem_pattern = False  # it would keep a plan for each length of a sentence
        # Idle threads that spin would take the cores from the encoding between two sentences.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with tempfile.TemporaryDirectory() as folder:
            graph = Path(folder, "voice.onnx")
            write_graph(voice.model, voice.card, graph)
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"]
            )

    def streams(self, texts: Iterable[Sequence[Line]]) -> Iterator[Iterator[tuple[int, Tensor]]]:
        if not self._works_ahead:
            for lines in texts:
                yield ((index, self._speak(inputs)) for index, inputs in self._inputs(lines))
            return
        with ThreadPoolExecutor(self._workers) as pool, _one_torch_thread():
            sentences = (
                (text_index, line_index, pool.submit(self._speak, inputs))
                for text_index, lines in enumerate(texts)
                for line_index, inputs in self._inputs(lines)
            )
            for _, text_sentences in groupby(_prefetched(sentences), key=itemgetter(0)):
                yield ((line_index, future.result()) for _, line_index, future in text_sentences)

    def for_voice(self, voice: BaseVoice) -> Engine:
        assert isinstance(voice, Voice)
        engine = copy.copy(self)
        engine._voice = voice
        return engine

    def _inputs(self, lines: Sequence[Line]) -> Iterator[tuple[int, list[np.ndarray]]]:
        """The graph's inputs for each sentence, with its line's index."""
        for index, line in enumerate(lines):
            settings = self._voice.synthesis_settings(**line.controls)
            scales = [settings["noise"], 1 / settings["speed"], settings["duration_noise"]]
            shared_inputs = [np.array(scales, dtype=np.float32)]
            if len(self._session.get_inputs()) == len(INPUT_NAMES):  # a lone speaker has no id
                shared_inputs.append(np.array([self._voice.speaker_id(line.speaker)]))
            for tokens in self._voice.sentences(line.text, line.controls.get("language")):
                yield index, [np.array([tokens]), np.array([len(tokens)]), *shared_inputs]

    def _speak(self, inputs: Sequence[np.ndarray]) -> Tensor:
        audio, *_ = self._session.run(None, dict(zip(INPUT_NAMES, inputs, strict=False)))
        return torch.from_numpy(audio.flatten())


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """After each small operation, PyTorch's threads would spin on the cores that are speaking."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _prefetched(sentences: Iterable[NumberedAudio]) -> Iterator[NumberedAudio]:
    """Yields the sentences unchanged, but draws them early, so that the workers never wait."""
    waiting: deque[NumberedAudio] = deque()
    for sentence in sentences:
        waiting.append(sentence)
        if len(waiting) > _SENTENCES_AHEAD:
            yield waiting.popleft()
    yield from waiting
