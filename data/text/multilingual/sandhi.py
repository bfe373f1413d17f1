"""How Mandarin's tones change among their neighbours. The neutral tone is 5."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

_NUMERALS = "零〇一二三四五六七八九十"
_PARTICLES = "的地得了着过吗呢吧啊呀嘛啦么"
# Common words whose second syllable is light, although dictionaries of readings give it a tone.
_LIGHT = (
    "东西 朋友 喜欢 时候 地方 事情 知道 先生 意思 衣服 漂亮 明白 告诉 清楚 认识 休息 消息 商量 "
    "麻烦 舒服 聪明 关系 故事 名字 学生 眼睛 耳朵 头发 窗户 豆腐 葡萄 玻璃 客气 便宜 厉害 热闹 "
    "石头 木头 馒头 丈夫 姑娘 暖和 风筝 钥匙 笑话 打扮 收拾 运气 力气 脾气 月亮 部分 态度 觉得"
)


@dataclass
class Syllable:
    letter: str
    sound: str
    tone: int


class Term(NamedTuple):
    """A word as the segmenter found it."""

    syllables: list[Syllable]
    kind: str  # its part of speech, as jieba names it
    leans_right: bool = False  # three syllables, of which the last two belong together


def apply_sandhi(phrase: list[Term]) -> list[Syllable]:
    """The syllables of words that are spoken without a pause, with the tones that are heard."""
    syllables = [syllable for term in phrase for syllable in term.syllables]
    for syllable in syllables:  # the readings come with some of these changes made
        if syllable.letter == "一" or (syllable.letter == "不" and syllable.sound == "bu"):
            syllable.tone = 1 if syllable.letter == "一" else 4
    _yi_and_bu(phrase, syllables)
    for term in phrase:
        _lighten(term)
    _third_tones(phrase)
    return syllables


def _yi_and_bu(phrase: list[Term], syllables: list[Syllable]) -> None:
    ends = {id(term.syllables[-1]) for term in phrase if len(term.syllables) > 1}
    triples = [term for term in phrase if len(term.syllables) == 3]
    middles = {id(term.syllables[1]) for term in triples if term.kind[0] in "vl"}
    for index, (syllable, following) in enumerate(pairwise(syllables)):
        before = syllables[index - 1].letter if index else " "
        is_between_twins = before == following.letter and before not in _NUMERALS
        falls_next = following.tone == 4 or following.letter == "个"
        if syllable.letter == "不" and syllable.sound == "bu":
            if is_between_twins or id(syllable) in middles:
                syllable.tone = 5
            else:
                syllable.tone = 2 if falls_next else 4
        elif syllable.letter == "一":
            is_counted = (
                before in f"{_NUMERALS}第初点月" and following.letter not in "百千万点"
            ) or following.letter in f"{_NUMERALS}月号"
            if is_between_twins and before not in "个步天点次":
                syllable.tone = 5
            elif not (is_counted or id(syllable) in ends):
                syllable.tone = 2 if falls_next else 4


def _lighten(term: Term) -> None:
    word = "".join(syllable.letter for syllable in term.syllables)
    last = term.syllables[-1]
    is_particle = word in _PARTICLES and term.kind[0] in "uye"
    is_doubled = len(word) == 2 and word[0] == word[1] and term.kind in ("n", "v")
    is_counter = last.letter == "个" and word[:-1] and word[-2] in f"{_NUMERALS}两几这那哪每"
    if is_particle or is_doubled or is_counter or last.letter == "们" or word in _LIGHT.split():
        last.tone = 5
    if is_particle and word in "地得":
        last.sound = "de"


def _third_tones(phrase: list[Term]) -> None:
    """A third tone rises before another: first within words, and then around short ones."""
    for term in phrase:
        pairs = list(pairwise(term.syllables))
        for syllable, following in reversed(pairs) if term.leans_right else pairs:
            if syllable.tone == following.tone == 3:
                syllable.tone = 2
    for first, second in reversed(list(pairwise(phrase))):
        syllable = first.syllables[-1]
        following = second.syllables[0]
        if syllable.tone == following.tone == 3 and len(first.syllables + second.syllables) <= 4:
            syllable.tone = 2
