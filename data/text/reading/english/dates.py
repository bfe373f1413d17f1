"""Dates, years and decades."""

import re
from functools import partial

from data.text.reading.english import number_words as words
from data.text.reading.english.context import (
    DETERMINERS,
    DOT,
    MONTHS,
    WEEKDAYS,
    is_plural_noun,
    letters,
)
from data.text.reading.english.number_words import DASH, NOT_WITHIN_A_NUMBER
from data.text.reading.rules import (
    Match,
    Rule,
    any_of,
    rule,
    text_after,
    text_before,
    word_after,
    word_before,
    words_before,
)

_MONTH_OF = {month[:3].lower(): month for month in MONTHS}
_WEEKDAY_OF = {day[:3]: day for day in WEEKDAYS}
_SHORT_MONTH = r"(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b"
_SHORT_WEEKDAY = r"(?:Mon|Tues?|Wed|Thu(?:rs?)?|Fri|Sat|Sun)\b"
_MONTH = rf"\b(?P<month>{any_of([*MONTHS, *map(str.upper, MONTHS)])}\b|{_SHORT_MONTH}{DOT})"
_ANY_MONTH = rf"(?:{any_of(MONTHS)}\b|{_SHORT_MONTH})"
_DAY = r"(?:0?[1-9]|[12][0-9]|3[01])(?:st|nd|rd|th)?\b"
_DAYS = rf"(?P<day>{_DAY})(?:(?P<link> ?{DASH} ?| (?:to|through|and|or) )(?P<last_day>{_DAY}))?"
_YEAR = r"(?:1[0-9]{3}|20[0-9]{2}|2100)"
_ENDS_A_NUMBER = r"(?![0-9]|[.,:][0-9]|%)"
_ERA = r"(?:B\.?C\.?E|B\.?C|A\.?D|C\.?E)\b"
_BEFORE_A_YEAR = DETERMINERS | set("in since until till by from of year early late circa".split())
_BEFORE_A_COUNT = set("took takes take brought brings pulled drew sent turned".split())  # + "in"
_BEFORE_A_DATE = set("on by due until till from before after since dated expires".split())


def _month_name(written: str) -> str:
    return _MONTH_OF[written[:3].lower()]


def _days(match: Match, article: str) -> str:
    days = [day for day in (match["day"], match["last_day"]) if day]
    link = (match["link"] or "").strip()
    ordinals = (words.ordinal(int(day.rstrip("stndrh"))) for day in days)
    return f" {link if link.isalpha() else 'to'} {article}".join(ordinals)


def _month_and_day(match: Match) -> str | None:
    is_count = is_plural_noun(word_after(match)) and word_before(match).lower() == "in"
    if is_count or (match["last_day"] and re.match(r" ?[ap]\.?m\b", text_after(match))):
        return None
    return f"{_month_name(match['month'])} {_days(match, '')}"


def _day_and_month(match: Match) -> str:
    article = "" if word_before(match).lower() in DETERMINERS else "the "
    return f"{article}{_days(match, 'the ')} of {_month_name(match['month'])}"


def _in_digits(is_day_first: bool, match: Match) -> str | None:
    """Where both numbers could be the month, the voice's country decides."""
    month, day = int(match["month"]), int(match["day"])
    is_iso = match.start("year") == match.start()
    if not is_iso and (month > 12 or (is_day_first and day <= 12)):
        month, day = day, month
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    date = f"{MONTHS[month - 1]} {words.ordinal(day)}"
    if is_day_first:
        date = f"the {words.ordinal(day)} of {MONTHS[month - 1]}"
    if not (year := match["year"]):
        return date
    return f"{date}, {words.two_digits(year) if len(year) == 2 else words.year(int(year))}"


def _without_year(is_day_first: bool, match: Match) -> str | None:
    """ "3/4" is a date only after such words as "on", and never before "of" or a unit."""
    before = word_before(match)
    follows_a_weekday = re.search(rf"(?:day|{_SHORT_WEEKDAY})[.,]* \Z", text_before(match))
    is_date = before.lower() in _BEFORE_A_DATE or follows_a_weekday
    could_be_a_fraction = int(match["month"]) < int(match["day"]) <= 4 and before != "on"
    is_a_name = match[0] == "9/11"
    if (
        not is_date
        or could_be_a_fraction
        or is_a_name
        or word_after(match) in ("of", "cup", "inch")
    ):
        return None
    return _in_digits(is_day_first, match)


def _decade(match: Match) -> str:
    if match[1] in ("10", "100", "1000") and word_after(match) == "of":
        return words.plural(words.cardinal(int(match[1])).removeprefix("one "))
    return words.plural(words.year(int(match[1])))


def _years(match: Match) -> str | None:
    first, last = match[1], match[2]
    if is_plural_noun(word_after(match)) and first.endswith("00") and last.endswith("00"):
        return None
    last_words = words.two_digits(last) if len(last) == 2 else words.year(int(last))
    link = "and" if word_before(match).lower() == "between" else "to"
    return f"{words.year(int(first))} {link} {last_words}"


def _year(match: Match) -> str | None:
    before, earlier = map(str.lower, words_before(match, 2))
    follows_a_month = re.search(rf"{_ANY_MONTH}[., 0-9]*\Z", text_before(match))
    is_introduced = follows_a_month or (before in _BEFORE_A_YEAR and earlier not in _BEFORE_A_COUNT)
    if before == "of" and earlier in ("total", "crowd", "population", "team", "group", "army"):
        return None
    if is_plural_noun(word_after(match)) and not is_introduced:
        return None
    return words.year(int(match[0]))


def _year_of_era(match: Match) -> str:
    return words.year(int(match[0])) if len(match[0]) == 4 else words.in_pairs(match[0])


def _weekday(match: Match) -> str | None:
    """ "Sat" and "Sun" are words too, so a date, a time or another day must stand beside them."""
    neighbour = rf"(?:{_SHORT_WEEKDAY}|{_ANY_MONTH}|[0-9])"
    link = rf"(?: ?{DASH} ?|,? |/| (?:to|through|and|or) )"
    has_neighbour = re.match(rf"\.?{link}{neighbour}", text_after(match)) or re.search(
        rf"{_SHORT_WEEKDAY}\.?{link}\Z", text_before(match)
    )
    is_no_word = match[1] not in ("Sat", "Sun", "Wed", "Mon")
    follows_on = word_before(match) in ("on", "next", "last", "every", "by", "until")
    return _WEEKDAY_OF[match[1][:3]] if has_neighbour or is_no_word or follows_on else None


def _lone_month(match: Match) -> str | None:
    """ "Jan" and "Mar" may be names."""
    date = rf",? (?:{_YEAR}|['’][0-9]{{2}})\b| ?{DASH} ?{_ANY_MONTH}"
    is_in_date = re.match(rf"\.?(?:{date})", text_after(match))
    is_in_date = is_in_date or re.search(rf"{_ANY_MONTH}\.? ?{DASH} ?\Z", text_before(match))
    is_abbreviated = match[0].endswith(".") or match[0][:3] not in ("Jan", "Mar", "Jun", "Jul")
    return _month_name(match[0]) if is_in_date or is_abbreviated else None


def _dash_between_names(match: Match) -> str | None:
    name = rf"(?:{_ANY_MONTH}|{_SHORT_WEEKDAY}|{any_of(WEEKDAYS)})"
    follows_one = re.search(rf"\b{name}\.?(?: {_DAY})?\Z", text_before(match))
    return " to " if follows_one and re.match(name, text_after(match)) else None


def date_rules(is_day_first: bool) -> list[Rule]:
    in_digits = partial(_in_digits, is_day_first)
    month_and_day = r"(?P<month>[0-9]{1,2})(?P<sign>[-/.])(?P<day>[0-9]{1,2})"
    return [
        rule(rf"(?<![\w./-])(?P<year>{_YEAR})[-/]{month_and_day}(?![\w/-])", in_digits),
        rule(rf"(?<![\w./-]){month_and_day}(?P=sign)(?P<year>{_YEAR})\b(?![/-])", in_digits),
        rule(rf"(?<![\w./-])(?=\d+/){month_and_day}/(?P<year>[0-9]{{2}})\b(?!/)", in_digits),
        rule(
            rf"(?<![\w./-])(?=\d+/){month_and_day}(?P<year>)\b(?!/)",
            partial(_without_year, is_day_first),
        ),
        rule(rf"{_MONTH} {_DAYS}{_ENDS_A_NUMBER}", _month_and_day),
        rule(rf"(?<![\w.,:/]){_DAYS} (?:of )?{_MONTH}", _day_and_month),
        rule(rf"\b({_SHORT_WEEKDAY})(?:\.(?= {_ANY_MONTH})|{DOT})", _weekday),
        rule(rf"\b{_SHORT_MONTH}{DOT}", _lone_month),
        rule(rf"(?<=[\w.]) ?{DASH} ?(?=[A-Z])", _dash_between_names),
    ]


YEAR_RULES = [
    rule(
        rf"(?:(?<!\w)['’]|{NOT_WITHIN_A_NUMBER})([12][0-9]{{2}}0|[1-9]0|[1-9]00)['’]?s\b", _decade
    ),
    rule(r"(?<![\w'’])['’]([0-9]{2})\b(?!['’])", lambda match: words.two_digits(match[1])),
    rule(
        rf"{NOT_WITHIN_A_NUMBER}(?<!-)({_YEAR})(?: ?{DASH} ?|/)({_YEAR}|[0-9]{{2}})\b(?!-[0-9])",
        _years,
    ),
    rule(rf"{NOT_WITHIN_A_NUMBER}[1-9][0-9]{{2,3}}(?= ?{_ERA})", _year_of_era),
    rule(rf"(?<![A-Za-z.])(?=[A-Z]\.)({_ERA}){DOT}", lambda era: letters(era[1].replace(".", ""))),
    rule(r"(?<![\w.])ca?\. ?(?=[0-9]{3})", "circa "),
    rule(r"(?<=\()b\. ?(?=[0-9]{3})", "born "),
    rule(r"(?<=\()d\. ?(?=[0-9]{3})", "died "),
    rule(r"(?<=\()r\. ?(?=[0-9]{3})", "reigned "),
    rule(rf"(?<=[0-9]{{4}}){DASH}(?=present\b)", " to "),
    rule(rf"{NOT_WITHIN_A_NUMBER}{_YEAR}{_ENDS_A_NUMBER}(?![a-z])", _year),
]
