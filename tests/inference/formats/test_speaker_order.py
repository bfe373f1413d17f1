import torch
from foreign_models import perturbed

from inference.formats.speaker_order import with_default_speaker_first
from inference.voice import Voice
from models.quick.frames import FRAME_CHANNELS, LOG_PITCH
from models.quick.model import build_quick_voice
from utils.model_folder import read_card
from utils.pretrained import Pretrained


def test_each_speaker_of_a_quick_voice_sounds_the_same_under_the_new_id(trained):
    statistics = 0.5 + torch.rand(3, 4, FRAME_CHANNELS, generator=torch.Generator().manual_seed(0))
    statistics[:, 0, LOG_PITCH] += 4
    sizes = {"channels": 16, "flow_layers": 1, "decoder_channels": 16, "decoder_layers": 1}
    changes = {
        "model": {"quick": sizes},
        "speakers": ["ann", "bob", "cy"],
        "default_speaker_id": 2,
        "frame_statistics": statistics.tolist(),
    }
    card = read_card(trained / "model").model_copy(update=changes)
    stored = Pretrained("quick", card, perturbed(build_quick_voice(card)).state_dict())
    before = Voice.from_stored(stored)
    after = Voice.from_stored(with_default_speaker_first(stored))

    def speak(voice, speaker):
        torch.manual_seed(0)
        return voice.speak("No.", speaker)

    assert after.card.speakers == ["cy", "bob", "ann"]
    assert not torch.equal(speak(before, "ann"), speak(before, "cy"))
    for speaker in (None, "ann", "bob", "cy"):
        assert torch.equal(speak(after, speaker), speak(before, speaker))
