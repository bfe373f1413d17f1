"""Reorders and selects a voice's speakers for other programs, which speak as speaker 0."""

from dataclasses import replace

from utils.pretrained import Pretrained

_SPEAKER_TABLE = "speakers.weight"  # ends the name of every tensor that has a row for each speaker


def with_default_speaker_first(voice: Pretrained) -> Pretrained:
    """Exchanges the default speaker with speaker 0. All other speakers keep their ids."""
    card = voice.card
    order = list(range(len(card.speakers)))
    order[0], order[card.default_speaker_id] = card.default_speaker_id, 0
    return _with_speakers(voice, order)


def with_one_speaker(voice: Pretrained, speaker_id: int) -> Pretrained:
    """Nothing of the other speakers remains, not even their names."""
    alone = _with_speakers(voice, [speaker_id])
    alone = replace(alone, card=alone.card.model_copy(update={"speaker_style_means": []}))
    if voice.card.model.get("quick") or len(voice.card.speakers) == 1:
        return alone
    sizes = voice.card.model | {"lone_speaker_vector": True}
    return replace(alone, card=alone.card.model_copy(update={"model": sizes}))


def _with_speakers(voice: Pretrained, order: list[int]) -> Pretrained:
    card = voice.card
    changes = {"speakers": [card.speakers[index] for index in order], "default_speaker_id": 0}
    if card.frame_statistics:
        changes["frame_statistics"] = [card.frame_statistics[index] for index in order]
    weights = {
        name: tensor[order] if name.endswith(_SPEAKER_TABLE) else tensor
        for name, tensor in voice.weights.items()
    }
    return replace(voice, card=card.model_copy(update=changes), weights=weights)
