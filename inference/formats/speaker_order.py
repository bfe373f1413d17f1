"""Makes a voice's default speaker its first, since other programs speak as speaker 0."""

from dataclasses import replace

from utils.pretrained import Pretrained

_SPEAKER_TABLE = "speakers.weight"  # ends the name of every tensor that has a row for each speaker


def with_default_speaker_first(voice: Pretrained) -> Pretrained:
    """Exchanges the default speaker with speaker 0. All other speakers keep their ids."""
    card = voice.card
    order = list(range(len(card.speakers)))
    order[0], order[card.default_speaker_id] = card.default_speaker_id, 0
    changes = {"speakers": [card.speakers[index] for index in order], "default_speaker_id": 0}
    if card.frame_statistics:
        changes["frame_statistics"] = [card.frame_statistics[index] for index in order]
    weights = {
        name: tensor[order] if name.endswith(_SPEAKER_TABLE) else tensor
        for name, tensor in voice.weights.items()
    }
    return replace(voice, card=card.model_copy(update=changes), weights=weights)
