"""Abbreviations. Their full stops go with them, so that they end no sentence."""

import re

from data.text.letter_case import capitalised
from data.text.reading.english.context import (
    DETERMINERS,
    DOT,
    DOT_IN_NAME,
    FUNCTION_WORDS,
    letters,
)
from data.text.reading.rules import (
    Match,
    Rule,
    any_of,
    rule,
    text_after,
    text_before,
    word_before,
    words_before,
)


def _table(entries: str) -> dict[str, str]:
    """Reads `Mr=Mister, Mt=Mount`."""
    pairs = (entry.strip().split("=") for entry in entries.split(","))
    return {short: " ".join(long.split()) for short, long in pairs}


# These stand before a name, and have no other meaning there.
_TITLES = _table("""
    Mr=Mister, Mrs=Missus, Ms=Miz, Mx=Mix, Messrs=Messers, Dr=Doctor, Drs=Doctors, Prof=Professor,
    Capt=Captain, Sgt=Sergeant, Lt=Lieutenant, Cpl=Corporal, Pvt=Private, Cmdr=Commander,
    Maj=Major, Adm=Admiral, Supt=Superintendent, Insp=Inspector, Mt=Mount, St=Saint, Ft=Fort,
    Mme=Madame, Mlle=Mademoiselle, Msgr=Monsignor, Asst=Assistant
""")
# These are words or names too, unless they have a full stop.
_DOTTED_TITLES = _table("""
    Gen=General, Col=Colonel, Gov=Governor, Sen=Senator, Rep=Representative, Rev=Reverend,
    Hon=Honorable, Pres=President, Fr=Father, Det=Detective, Amb=Ambassador, Atty=Attorney
""")
_STREETS = _table("""
    St=Street, Dr=Drive, Ave=Avenue, Blvd=Boulevard, Rd=Road, Ln=Lane, Ct=Court, Pl=Place,
    Sq=Square, Hwy=Highway, Pkwy=Parkway, Ter=Terrace
""")
_AFTER_A_NAME = _table("""
    Jr=Junior, Sr=Senior, Esq=Esquire, Inc=Incorporated, Ltd=Limited, Corp=Corporation,
    Bros=Brothers, Dept=Department, Univ=University, Assn=Association, Assoc=Association,
    Intl=International, Natl=National, Govt=Government, Bldg=Building, Mfg=Manufacturing,
    Calif=California, Fla=Florida
""")
_BEFORE_A_NUMBER = _table("""
    no=number, nos=numbers, p=page, pp=pages, pg=page, fig=figure, figs=figures, vol=volume,
    vols=volumes, ch=chapter, chap=chapter, sec=section, art=article, para=paragraph, eq=equation,
    ed=edition, apt=apartment, ste=suite, rm=room, ext=extension, tel=telephone, est=established,
    op=opus, ver=version, rte=route, hwy=highway, ref=reference, ep=episode, pop=population
""")
_ANYWHERE = _table("""
    etc=et cetera, approx=approximately, dept=department, govt=government, misc=miscellaneous,
    avg=average, appt=appointment, attn=attention, acct=account, incl=including, excl=excluding,
    esp=especially, qty=quantity, pkg=package, mgr=manager, asst=assistant, ave=avenue,
    et al=and others, w/o=without, c/o=care of, and/or=and or, ibid=ibid
""")
_NEVER_LAST = _table("e.g=for example, i.e=that is, vs=versus, cf=compare, viz=namely")
_STATES = _table("""
    AL=Alabama, AK=Alaska, AZ=Arizona, AR=Arkansas, CA=California, CO=Colorado, CT=Connecticut,
    DE=Delaware, FL=Florida, GA=Georgia, HI=Hawaii, ID=Idaho, IL=Illinois, IN=Indiana, IA=Iowa,
    KS=Kansas, KY=Kentucky, LA=Louisiana, ME=Maine, MD=Maryland, MA=Massachusetts, MI=Michigan,
    MN=Minnesota, MS=Mississippi, MO=Missouri, MT=Montana, NE=Nebraska, NV=Nevada,
    NH=New Hampshire, NJ=New Jersey, NM=New Mexico, NY=New York, NC=North Carolina,
    ND=North Dakota, OH=Ohio, OK=Oklahoma, OR=Oregon, PA=Pennsylvania, RI=Rhode Island,
    SC=South Carolina, SD=South Dakota, TN=Tennessee, TX=Texas, UT=Utah, VT=Vermont, VA=Virginia,
    WA=Washington, WV=West Virginia, WI=Wisconsin, WY=Wyoming
""")
_DIRECTIONS = _table("N=North, S=South, E=East, W=West")
# espeak-ng would say these as words.
_SPELT = "ETA NYC YMCA YWCA ACLU AARP USPS AKA OEM APR FAQ IRA PSI EST".split()
_SAID_THEIR_OWN_WAY = {"NCAA": "N.C double A", "NAACP": "N double A.C.P"}
_SPELT_AFTER_THE = ("WHO", "LED", "SAT", "ACT")


def _from_table(table: dict[str, str], before: str, after: str) -> Rule:
    """A table's entries, also with a capital first letter, between two patterns."""
    spellings = {
        variant: long
        for short, long in table.items()
        for variant in (short, capitalised(short, "en"))
    }
    return rule(rf"{before}({any_of(spellings)})\b{after}", lambda match: spellings[match[1]])


def _street(match: Match) -> str | None:
    """ "Maple St." is a street, but "in St. Louis" and "Ask Dr. Lee" have titles."""
    name, earlier = words_before(match, 2)
    is_name = name[:1].isupper() or re.fullmatch("[0-9]+(?:st|nd|rd|th)", name)
    if not is_name or name.lower() in FUNCTION_WORDS:
        return None
    following = re.match(r"\.? ([A-Z][a-z]+)", text_after(match))
    if match[1] in _TITLES and following and following[1].lower() not in FUNCTION_WORDS:
        has_number = earlier[:1].isdigit() or name[0].isdigit()
        if not (has_number or earlier in ("on", "down", "along", "onto")):
            return None
    return _STREETS[match[1]]


def _state(match: Match) -> str | None:
    """ "Austin, TX" names a state. Some codes are degrees or words too, after a person's name."""
    if not re.search(r"[A-Z][a-z]+, \Z", text_before(match)):
        return None
    is_ambiguous = match[0] in ("MD", "MA", "MS", "PA", "OK", "ID", "LA", "HI", "ME", "OR", "IN")
    is_place = re.search(r"\b(?:in|to|from|near|of|at)(?: [A-Z][a-z.]+)+, \Z", text_before(match))
    has_zip_code = re.match(" [0-9]{5}", text_after(match))
    return _STATES[match[0]] if is_place or has_zip_code or not is_ambiguous else None


def _dotted_letters(match: Match) -> str:
    return letters(re.sub(r"[. ]", "", match[1]))


def _before_a_number(match: Match) -> str | None:
    """ "He said no. 5 were left" is rare, but a small word may well end a sentence."""
    is_a_word = match[1] in ("no", "art", "fig", "pop", "chap", "sec", "ref")
    if is_a_word and word_before(match) not in ("", "(", ",", "see", "at", "in", "to", "of"):
        return None
    return f"{_BEFORE_A_NUMBER[match[1].lower()]} "


def _spelt_after_article(match: Match) -> str | None:
    before = word_before(match)
    is_noun = before.lower() in DETERMINERS and not before.isupper()
    is_the_organisation = match[0] == "WHO" and before.islower()
    return letters(match[0]) if is_noun or is_the_organisation else None


_NUMBERING = any_of([*_BEFORE_A_NUMBER, *(capitalised(short, "en") for short in _BEFORE_A_NUMBER)])
RULES = [
    rule(rf"\b({any_of(_STREETS)})\b{DOT_IN_NAME}", _street),
    _from_table(_TITLES, r"\b", r"\.?(?=\s+[A-Z]| (?:and|&) M)"),
    _from_table({short.upper(): long for short, long in _TITLES.items()}, r"\b", r"\.(?=\s+[A-Z])"),
    _from_table(_DOTTED_TITLES, r"\b", r"\.(?=\s+[A-Z])"),
    _from_table(_AFTER_A_NAME, r"\b", DOT_IN_NAME),
    _from_table({"Co": "Company"}, r"(?<=[\w&] )", rf"(?=\.){DOT_IN_NAME}"),
    rule(rf"(?<![\w.'’])({_NUMBERING})\. ?(?=#?[0-9]|[IVX]{{2,}}\b)", _before_a_number),
    _from_table(_NEVER_LAST, r"(?<![\w.])", r"\.?"),
    _from_table(_ANYWHERE, r"(?<![\w./])", DOT),
    rule(r"(?<=[a-z] )v\.(?= [A-Z])", "versus"),
    rule(r"\bw/(?= )", "with"),
    rule(r"(?<=[0-9] )([NSEW])\.?(?= (?:[A-Z][a-z]|[0-9]+[a-z]))", lambda way: _DIRECTIONS[way[1]]),
    rule(rf"\b{any_of(_STATES)}\b", _state),
    rule(rf"\b(Ph\.? ?D)\b{DOT_IN_NAME}", _dotted_letters),
    rule(r"(?<![\w.])((?:[A-Z]\. ){1,3}[A-Z])\.(?= [A-Z][a-z])", _dotted_letters),
    rule(rf"(?<![\w.])((?:[A-Za-z]\.)+[A-Za-z])\b(?!\.\w|\.?['’]s){DOT_IN_NAME}", _dotted_letters),
    rule(r"(?<![\w.])((?:[A-Z]\.){2,})(?=['’]s)", lambda match: match[1].replace(".", "")),
    rule(rf"\b{any_of(_SPELT)}\b(?!['’])", lambda match: letters(match[0])),
    rule(rf"\b{any_of(_SPELT_AFTER_THE)}\b(?!['’])", _spelt_after_article),
    rule(rf"\b{any_of(_SAID_THEIR_OWN_WAY)}\b", lambda match: _SAID_THEIR_OWN_WAY[match[0]]),
    rule(r"\b([A-Z]{2})(?=&[A-Z]\b)", lambda match: letters(match[1])),
    rule(r"\bID['’]?s\b", "eye dees"),  # espeak-ng drops the ending
    rule(r"\b[Nn]/[Aa]\b", "not applicable"),
    rule(r" ?& ?", " and "),
]
