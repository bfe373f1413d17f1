"""Numbers, money, measures, times and dates in the languages that have `Conventions`."""

import re
from decimal import Decimal

from babel import Locale
from babel.units import format_unit

from data.text.reading.conventions import CONVENTIONS
from data.text.reading.number_words import digit_words, is_code, number_words
from data.text.reading.rules import Match, Rule, any_of, rule, text_after, word_after, word_before

UNITS = {  # by their names in CLDR
    "%": "concentr-percent",
    "°C": "temperature-celsius",
    "°F": "temperature-fahrenheit",
    "km/h": "speed-kilometer-per-hour",
    "km": "length-kilometer",
    "m": "length-meter",
    "cm": "length-centimeter",
    "mm": "length-millimeter",
    "m²": "area-square-meter",
    "km²": "area-square-kilometer",
    "kg": "mass-kilogram",
    "g": "mass-gram",
    "mg": "mass-milligram",
    "ml": "volume-milliliter",
    "км": "length-kilometer",
    "кг": "mass-kilogram",
}
_START = r"(?<![0-9])(?<![0-9][.,:])"
# Thousands are parted by a point or a space, so a point is decimal only where it parts none.
_NUMBER = r"(?:[1-9][0-9]{0,2}(?:[. ][0-9]{3})++(?![0-9])(?:,[0-9]++)?|[0-9]++(?:[.,][0-9]++)?)"
_SCALE = r"(?:[Mm]ill?i[oóa]|milh|[Mm]ilj|bilh|миллио|миллиа)\w+|Mio\.|Mrd\."
_DAY = r"(?P<day>0?[1-9]|[12][0-9]|3[01])"
# The ending that a German ordinal takes after each word.
_GERMAN_ENDINGS = {
    **dict.fromkeys(["der", "die", "das"], "ordinal"),
    **dict.fromkeys(
        "am im vom zum beim zur dem den des ab bis seit".split(),
        "ordinal-n",
    ),
    **dict.fromkeys("seinem ihrem meinem seinen ihren meinen seiner ihrer".split(), "ordinal-n"),
    **dict.fromkeys(["seine", "ihre", "meine", "eine"], "ordinal"),
}
_GERMAN_PREPOSITIONS = set("in an auf bei mit nach von vor zu aus seit während".split())
# Spanish, Portuguese and Italian words that follow a number without being counted by it.
_NO_NOUNS = set(
    "para pero desde hasta entre como sobre porque cuando contra della alla sulla".split()
)
_MASCULINE_NOUNS = ("días", "dias", "mapa", "mapas", "planeta", "planetas")
_RUSSIAN_YEARS = {"год": "", "года": "-genitive", "году": "-locative", "годом": "-ablative"}


class LanguageRules:
    def __init__(self, language: str) -> None:
        """`language` is a key of `CONVENTIONS`."""
        self._language = language
        self._conventions = CONVENTIONS[language]
        self._locale = Locale.parse(language)
        self._months = list(self._locale.months["format"]["wide"].values())

    def rules(self) -> list[Rule]:
        conventions = self._conventions
        sign = f"(?P<sign>{any_of(conventions.currencies)})"
        amount = rf"(?P<amount>{_NUMBER})(?:,[-–])?(?: (?P<scale>{_SCALE}))?"
        hour = rf"{_START}(?P<hour>[01]?[0-9]|2[0-4])"
        minutes = "(?P<minutes>[0-5][0-9])"
        hour_word = r"(?: (?:Uhr|uur|heures|horas|h)\b)"
        rules = [
            rule(rf"(?<!\w){sign} ?{amount}", self._price),
            rule(rf"{_START}{amount} ?{sign}(?!\w)", self._price),
            rule(
                rf"{_START}{_DAY}([./])(?P<month>[01]?[0-9])\2(?P<year>[12][0-9]{{3}})\b",
                self._date,
            ),
            rule(rf"{hour}:{minutes}(?![0-9:]){hour_word}?", self._time),
            rule(rf"{hour}(?:\.{minutes})?(?: (?:Uhr|uur)\b)", self._time),
            *self._rules_of_one_language(hour, minutes),
            rule(
                rf"{_START}(?P<amount>{_NUMBER}) ?(?P<unit>{any_of(UNITS)})(?![\w'’])",
                self._measure,
            ),
            rule(r"(?<![^\s(])[-−](?=[0-9])", f"{conventions.minus} "),
            rule(r"(?<=[0-9])–(?=[0-9])", f" {conventions.to} "),
            rule(_NUMBER, self._lone_number),
        ]
        for short, words in conventions.abbreviations.items():
            spelling = re.escape(short).replace(r"\ ", " ?")
            rules.append(rule(rf"(?<!\w){spelling}(?![^\W\d])", words))
        return rules

    def _rules_of_one_language(self, hour: str, minutes: str) -> list[Rule]:
        conventions = self._conventions
        month = f"(?i:{any_of(self._months)})"
        rules = []
        if endings := conventions.ordinal_endings:
            rules.append(rule(rf"{_START}([0-9]{{1,4}})({any_of(endings)})(?!\w)", self._ordinal))
        if conventions.first_of_month:
            rules.append(rule(rf"{_START}1(?= {month})", conventions.first_of_month))
        if self._language in ("fr", "pt"):
            rules.append(rule(rf"{hour} ?h(?: ?{minutes})?\b", self._time))
        if self._language == "de":
            rules.append(rule(rf"{_START}([0-9]{{1,3}})\.(?= \w|[-–][0-9])", self._german_ordinal))
        if self._language == "ru":
            rules.append(rule(rf"{_START}{_DAY}(?= {month})", self._day))
            rules.append(rule(rf"{_START}[12][0-9]{{3}}(?= год)", self._russian_year))
        return rules

    def _words(self, number: int, form: str = "numbering") -> str:
        words = number_words(number, self._language, form)
        return words.replace("одна тысяча", "тысяча", 1) if 1000 <= number < 2000 else words

    def _number(self, written: str) -> str:
        whole, decimals = _whole_and_decimals(written)
        words = digit_words(whole, self._language) if is_code(whole) else self._words(int(whole))
        if not decimals:
            return words
        is_one_number = self._language != "de" and len(decimals) < 3 and not is_code(decimals)
        fraction = (
            self._words(int(decimals)) if is_one_number else digit_words(decimals, self._language)
        )
        return f"{words} {self._conventions.point} {fraction}"

    def _count(self, written: str, is_feminine: bool = False) -> str:
        """A number before a noun, where "one" agrees with that noun."""
        whole, decimals = _whole_and_decimals(written)
        if decimals or is_code(whole):
            return self._number(written)
        if is_feminine or self._language == "es":
            return self._words(int(whole), f"cardinal-{'feminine' if is_feminine else 'masculine'}")
        return self._conventions.one if whole == "1" else self._number(written)

    def _lone_number(self, match: Match) -> str:
        if re.fullmatch("1[1-9][0-9]{2}", match[0]) and not word_after(match).istitle():
            return self._words(int(match[0]), self._conventions.year_form)
        noun = word_after(match)
        conventions = self._conventions
        is_noun = noun.istitle() if self._language == "de" else noun.islower() and len(noun) > 3
        if not (conventions.feminine_nouns and is_noun and noun not in _NO_NOUNS):
            return self._number(match[0])
        if conventions.millions_of and re.sub("[. ]", "", match[0]).endswith("000000"):
            return f"{self._count(match[0])} {conventions.millions_of}"
        is_feminine = re.search(conventions.feminine_nouns, noun) and noun not in _MASCULINE_NOUNS
        return self._count(match[0], bool(is_feminine))

    def _price(self, match: Match) -> str:
        conventions = self._conventions
        names = conventions.currencies[match["sign"]].split()
        whole, cents = _whole_and_decimals(match["amount"])
        if scale := match["scale"]:
            count = self._count(match["amount"], is_feminine=self._language == "de")
            words = [count, conventions.abbreviations.get(scale, scale), conventions.millions_of]
            price = " ".join([*filter(None, words), names[-1]])
            return price.replace("de eur", "d'eur") if self._language == "fr" else price
        if len(cents) not in (0, 2) or is_code(whole):
            return f"{self._number(match['amount'])} {names[-1]}"
        place = {"one": 0, "few": 1}.get(self._locale.plural_form(int(whole)), -1)
        count = self._count(whole, match["sign"] in conventions.feminine_currencies)
        price = f"{count} {names[min(place, len(names) - 1)]}"
        link = {"es": "con ", "it": "e ", "pt": "e "}.get(self._language, "")
        return f"{price} {link}{self._words(int(cents))}" if cents.strip("0") else price

    def _measure(self, match: Match) -> str | None:
        whole, decimals = _whole_and_decimals(match["amount"])
        if is_code(whole):
            return None
        value = Decimal(f"{whole}.{decimals[:3]}") if decimals else int(whole)
        in_digits = format_unit(value, UNITS[match["unit"]], locale=self._locale)
        words = re.sub(r"[0-9](?:[0-9.,\s]*[0-9])?", self._count(match["amount"]), in_digits)
        return " ".join(words.split())

    def _time(self, match: Match) -> str:
        conventions = self._conventions
        hour = self._words(int(match["hour"]), conventions.hour_form)
        minutes = int(match["minutes"] or 0)
        template = conventions.time if minutes else conventions.full_hour
        if int(match["hour"]) == 1:
            template = template.replace("heures", "heure").replace("horas", "hora")
        return template.format(hour=hour, minutes=self._words(minutes))

    def _day(self, match: Match) -> str:
        day = int(match["day"])
        if self._language == "de":
            return self._words(day, _GERMAN_ENDINGS.get(word_before(match).lower(), "ordinal-r"))
        if self._language == "ru":
            return self._words(day, "ordinal-neuter-genitive")
        return (day == 1 and self._conventions.first_of_month) or self._words(day)

    def _date(self, match: Match) -> str | None:
        if not 1 <= int(match["month"]) <= 12:
            return None
        year_form = (
            "ordinal-masculine-genitive" if self._language == "ru" else self._conventions.year_form
        )
        parts = [self._day(match), self._months[int(match["month"]) - 1]]
        parts.append(self._words(int(match["year"]), year_form))
        return (" de " if self._language in ("es", "pt") else " ").join(parts)

    def _ordinal(self, match: Match) -> str:
        return self._words(int(match[1]), self._conventions.ordinal_endings[match[2]])

    def _german_ordinal(self, match: Match) -> str | None:
        """The point may also end a sentence, so an article must come before or a month after."""
        before = word_before(match).lower()
        month = any_of(self._months)
        is_day = re.match(rf"(?:(?: bis | und |[-–])[0-9]+\.)? {month}\b", text_after(match))
        if before in ("und", "–", "-") and is_day:
            return self._words(int(match[1]), "ordinal-n")
        if not is_day and (before not in _GERMAN_ENDINGS or before in ("ab", "bis", "seit")):
            return None
        form = _GERMAN_ENDINGS.get(before, "ordinal-r")
        earlier = match.string[max(0, match.start() - 20) : match.start()].lower().split()
        if before == "der" and len(earlier) > 1 and earlier[-2] in _GERMAN_PREPOSITIONS:
            form = "ordinal-n"  # a feminine dative, as in "in der 3. Klasse"
        return self._words(int(match[1]), form)

    def _russian_year(self, match: Match) -> str | None:
        case = _RUSSIAN_YEARS.get(word_after(match))
        if case == "-locative" and word_before(match).lower() == "к":
            case = "-dative"
        return None if case is None else self._words(int(match[0]), f"ordinal-masculine{case}")


def _whole_and_decimals(written: str) -> tuple[str, str]:
    plain = re.sub(r"[. ](?=[0-9]{3}(?![0-9]))", "", written) if written[0] != "0" else written
    whole, _, decimals = plain.replace(".", ",").partition(",")
    return whole, decimals
