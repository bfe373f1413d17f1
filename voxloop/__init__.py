"""Speak with a voxloop voice from any Python program.

>>> voice = voxloop.load_voice("en_US-john-medium")
>>> voice.speak("Hello there.").save("hello.wav")

Importing this is quick, since PyTorch is only imported with the first voice.
"""

from voxloop._audio import Audio
from voxloop._toolkit import VoxloopError
from voxloop._voice import Voice, load_voice

__all__ = ["Audio", "Voice", "VoxloopError", "load_voice"]
