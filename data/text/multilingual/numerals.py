"""What English, Japanese and Mandarin write alike: sums, prices and telephone numbers."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple


class _Said(NamedTuple):
    en: str
    ja: str
    zh: str


_OPERATORS = {
    "+": _Said(" plus ", "たす", "加"),
    "−": _Said(" minus ", "ひく", "减"),
    "×": _Said(" times ", "かける", "乘"),
    "÷": _Said(" divided by ", "わる", "除以"),
    "±": _Said(" plus or minus ", "プラスマイナス", "正负"),
    "=": _Said(" equals ", "イコール", "等于"),
    "≠": _Said(" does not equal ", "ノットイコール", "不等于"),
    "≈": _Said(" is about ", "ニアリーイコール", "约等于"),
    "<": _Said(" is less than ", "しょうなり", "小于"),
    ">": _Said(" is greater than ", "だいなり", "大于"),
    "≤": _Said(" is at most ", "しょうなりイコール", "小于等于"),
    "≥": _Said(" is at least ", "だいなりイコール", "大于等于"),
}
_AS_TYPED = {"<=": "≤", ">=": "≥", "!=": "≠", "*": "×"}
# In an equation, these are no range, fraction or letter.
_IN_EQUATIONS = {"-": "−", "–": "−", "/": "÷", "x": "×"}
_EQUATION = re.compile(r"(?<![\d.])\d[\d.()+\-–−×x*÷/ ]*+=(?= ?[-−(]?[\d?])[\d.()+\-–−×x*÷/ =]*")
_BETWEEN_NUMBERS = r"(?<=[\d)%]) ?({}) ?(?=[-−(]?\d)"
_BETWEEN_LETTERS = r"(?<=[\dA-Za-z)]) ?([+=]) ?(?=[\dA-Za-z(?])"

AMOUNT = r"\d(?:,?\d)*+(?:\.\d+)?"
_TELEPHONE_NUMBER = re.compile(
    r"""(?<![\d.+-])(?:
        \+\d{1,3}[ -]?(?:\(\d{1,4}\)|\d{1,4})(?:[ -]?\d{3,4}){2}  # with a country's code
        | (?:\(\d{2,4}\)[ -]?|0\d{1,3}[ -])\d{3,4}[ -]?\d{3,4}  # with an area's code
        | \d{3}-\d{3,4}-\d{4} | 1[3-9]\d\ \d{4}\ \d{4}
        | \d{3,4}-0\d{3}  # no range ends so
    )(?!\d)""",
    re.VERBOSE,
)


def with_operators_said(text: str, language: str) -> str:
    def said(operator: re.Match[str]) -> str:
        sign = (_AS_TYPED | _IN_EQUATIONS).get(operator[1], operator[1])
        return str(getattr(_OPERATORS[sign], language))

    def between_numbers(signs: Mapping[str, object], within: str) -> str:
        return re.sub(_BETWEEN_NUMBERS.format("|".join(map(re.escape, signs))), said, within)

    text = _EQUATION.sub(lambda equation: between_numbers(_IN_EQUATIONS, equation[0]), text)
    return re.sub(_BETWEEN_LETTERS, said, between_numbers(_AS_TYPED | _OPERATORS, text))


def with_currencies_said(text: str, names: Mapping[str, str]) -> str:
    """Puts a currency's name after its amount or range, on whichever side its sign stands."""
    amounts = rf"{AMOUNT}(?:[-~〜–]{AMOUNT})?[百千万亿億]*"
    sign = f"[{''.join(names)}]"
    text = re.sub(rf"(?<=\d)({sign})(?!\d)", lambda match: names[match[1]], text)
    text = re.sub(rf"({sign}) ?({amounts})", lambda match: match[2] + names[match[1]], text)
    return re.sub(rf"(?<=[\d百千万亿億]) ?({sign})", lambda match: names[match[1]], text)


def with_telephone_numbers_said(text: str, digit_by_digit: Callable[[str], str]) -> str:
    """`digit_by_digit` gets each number's groups, with commas between them and any `+` before."""

    def said(number: re.Match[str]) -> str:
        return digit_by_digit(",".join(re.findall(r"\+?\d+", number[0])))

    return _TELEPHONE_NUMBER.sub(said, text)
