import numpy as np
import pytest
import soundfile
import torch
import transformers
from speech_lms import write_codec
from support import spoken

from data.audio.conversion import downmix, resample
from inference.speechlm.codecs import open_codec
from inference.vocoder import GRIFFIN_LIM
from models.speechlm.settings import CodecSettings
from utils.errors import UserError
from utils.settings import USUAL_MELS, AudioSettings

AUDIO = AudioSettings(sample_rate=16000)


@pytest.mark.parametrize("kind", ["encodec", "dac", "mimi"])
@torch.no_grad()
def test_a_pretrained_codec_gives_what_its_class_gives_for_so_many_codebooks(kind, tmp_path):
    model = write_codec(tmp_path, kind)
    codec = open_codec(CodecSettings(name=str(tmp_path), codebooks=4), AUDIO, None, "this run")
    one_codebook = open_codec(
        CodecSettings(name=str(tmp_path), codebooks=1), AUDIO, None, "this run"
    )
    audio = 5 * spoken("A codec is tested.")[:12_800].astype(np.float32)
    options = {"encodec": {"bandwidth": 0.4}, "dac": {}, "mimi": {}}[kind]
    expected = model(torch.from_numpy(audio)[None, None], **options)
    codes = codec.encode(audio)
    assert (codec.frame_rate, codec.codebook_size, codes.shape) == (25, 16, (20, 4))
    assert len(np.unique(codes, axis=0)) > 1
    assert (expected.audio_codes.reshape(4, 20).numpy() == codes.T).all()
    assert (one_codebook.encode(audio) == codes[:, :1]).all()
    sound = expected.audio_values.flatten().clamp(-1, 1)
    torch.testing.assert_close(codec.decode(codes)[: len(sound)], sound, atol=1e-4, rtol=0)
    for samples in (1, 641, 5000):
        short_codes = one_codebook.encode(audio[:samples])
        assert len(short_codes) == one_codebook.frames_in(samples)
        assert len(one_codebook.decode(short_codes)) == 640 * len(short_codes)


def test_a_codec_that_does_not_suit_is_refused(tmp_path):
    write_codec(tmp_path / "dac", "dac")
    transformers.EncodecConfig(audio_channels=2).save_pretrained(tmp_path / "stereo")
    transformers.GPT2Config().save_pretrained(tmp_path / "text")
    for name, codebooks, audio, vocoder, expected in (
        ("dac", 5, AUDIO, None, "codebooks is 5, and .* has 4"),
        ("dac", 2, USUAL_MELS, None, "Set audio.sample_rate=16000"),
        ("dac", 2, AUDIO, GRIFFIN_LIM, "takes no vocoder"),
        ("stereo", 2, AUDIO, None, "is in stereo"),
        ("text", 2, AUDIO, None, "no EnCodec, DAC or Mimi"),
        ("absent", 2, AUDIO, None, "model.codec.name: cannot load"),
    ):
        settings = CodecSettings(name=str(tmp_path / name), codebooks=codebooks)
        with pytest.raises(UserError, match=expected):
            open_codec(settings, audio, vocoder, "this run")


def test_unseen_real_speech_loses_at_most_five_points_of_word_error_in_the_mel_codec(speech):
    from common import real_rows
    from listening import misheard

    def recording(row):
        samples, rate = soundfile.read(row.audio, dtype="float32", always_2d=True)
        return resample(downmix(samples), rate, 22050)

    rows = real_rows(speech / "kathleen")
    codec = open_codec(CodecSettings(), USUAL_MELS, GRIFFIN_LIM, "this test")
    codec.fit(map(recording, rows[:900:3]), seed=0)
    unseen = rows[-140:]  # twenty clips can give anything from 1 to 7 points
    sentences = [row.spoken for row in unseen]
    recordings = [recording(row) for row in unseen]
    torch.manual_seed(0)
    copies = [codec.decode(codec.encode(audio)).numpy() for audio in recordings]
    assert misheard(sentences, copies, 22050) - misheard(sentences, recordings, 22050) <= 0.05
