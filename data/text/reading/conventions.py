"""How eight languages say what CLDR's tables leave open: money, times and ordinals."""

from typing import NamedTuple


class Conventions(NamedTuple):
    point: str  # the word for the decimal comma
    minus: str
    to: str  # between the ends of a range
    # For $, € and £, the name after one, after a few and after many. Only Slavic has all three.
    currencies: dict[str, str]
    one: str  # before a masculine noun, such as a currency or a unit
    feminine_currencies: str = ""
    feminine_nouns: str = ""  # a pattern for their usual endings, where a count agrees with them
    time: str = "{hour} {minutes}"
    full_hour: str = "{hour}"
    hour_form: str = "numbering"  # this and the values below are CLDR's names for forms of numbers
    year_form: str = "numbering"
    ordinal_endings: dict[str, str] = {}
    first_of_month: str = ""  # where only that day is an ordinal
    millions_of: str = ""  # between "million" and a currency
    abbreviations: dict[str, str] = {}


_IBERIAN_ORDINALS = {
    "º": "ordinal-masculine",
    ".º": "ordinal-masculine",
    "ª": "ordinal-feminine",
    ".ª": "ordinal-feminine",
}
CONVENTIONS = {
    "de": Conventions(
        point="Komma",
        minus="minus",
        to="bis",
        currencies={"$": "Dollar", "€": "Euro", "£": "Pfund"},
        one="ein",
        feminine_nouns="(e|ung|heit|keit|ion|schaft|tät)$",
        time="{hour} Uhr {minutes}",
        full_hour="{hour} Uhr",
        hour_form="cardinal-masculine",
        year_form="numbering-year",
        abbreviations={
            "z. B.": "zum Beispiel",
            "d. h.": "das heißt",
            "u. a.": "unter anderem",
            "v. Chr.": "vor Christus",
            "n. Chr.": "nach Christus",
            "bzw.": "beziehungsweise",
            "ca.": "circa",
            "Dr.": "Doktor",
            "Nr.": "Nummer",
            "Prof.": "Professor",
            "Mio.": "Millionen",
            "Mrd.": "Milliarden",
        },
    ),
    "fr": Conventions(
        point="virgule",
        minus="moins",
        to="à",
        currencies={"$": "dollar dollars", "€": "euro euros", "£": "livre livres"},
        one="un",
        feminine_currencies="£",
        time="{hour} heures {minutes}",
        full_hour="{hour} heures",
        hour_form="cardinal-feminine",
        ordinal_endings={
            **dict.fromkeys(["er", "e", "ème", "ᵉ", "ᵉʳ"], "ordinal-masculine"),
            **dict.fromkeys(["re", "ère"], "ordinal-feminine"),
        },
        first_of_month="premier",
        millions_of="de",
        abbreviations={"Mme": "Madame", "Mlle": "Mademoiselle", "n°": "numéro"},
    ),
    "es": Conventions(
        point="coma",
        minus="menos",
        to="a",
        currencies={"$": "dólar dólares", "€": "euro euros", "£": "libra libras"},
        one="un",
        feminine_currencies="£",
        time="{hour} y {minutes}",
        hour_form="cardinal-feminine",
        feminine_nouns="((?<!m)as?|ión|iones|dad|dades|vez|veces|noches?|mujer|mujeres)$",
        ordinal_endings=_IBERIAN_ORDINALS
        | dict.fromkeys(["er", ".er"], "ordinal-masculine-adjective"),
        millions_of="de",
        abbreviations={"Sr.": "señor", "Sra.": "señora", "Dr.": "doctor", "Dra.": "doctora"},
    ),
    "it": Conventions(
        point="virgola",
        minus="meno",
        to="a",
        currencies={"$": "dollaro dollari", "€": "euro", "£": "sterlina sterline"},
        one="un",
        feminine_currencies="£",
        time="{hour} e {minutes}",
        ordinal_endings=_IBERIAN_ORDINALS,
        feminine_nouns="(?<!m)a$|ione$",
        first_of_month="primo",
        millions_of="di",
        abbreviations={"Sig.": "signor", "Dott.": "dottor"},
    ),
    "pt": Conventions(
        point="vírgula",
        minus="menos",
        to="a",
        currencies={
            "$": "dólar dólares",
            "€": "euro euros",
            "£": "libra libras",
            "R$": "real reais",
        },
        one="um",
        feminine_currencies="£",
        time="{hour} e {minutes}",
        full_hour="{hour} horas",
        feminine_nouns="((?<!m)as?|ção|ções|dade|dades|vez|vezes|noites?|mulher|mulheres)$",
        hour_form="cardinal-feminine",
        ordinal_endings=_IBERIAN_ORDINALS,
        millions_of="de",
        abbreviations={"Sr.": "senhor", "Sra.": "senhora", "Dr.": "doutor", "Dra.": "doutora"},
    ),
    "nl": Conventions(
        point="komma",
        minus="min",
        to="tot",
        currencies={"$": "dollar", "€": "euro", "£": "pond"},
        one="één",
        time="{hour} uur {minutes}",
        full_hour="{hour} uur",
        ordinal_endings=dict.fromkeys(["e", "de", "ste"], "ordinal"),
        abbreviations={"bijv.": "bijvoorbeeld", "nr.": "nummer"},
    ),
    "ru": Conventions(
        point="запятая",
        minus="минус",
        to="—",
        currencies={
            "$": "доллар доллара долларов",
            "€": "евро",
            "£": "фунт фунта фунтов",
            "₽": "рубль рубля рублей",
        },
        one="один",
        full_hour="{hour} ноль ноль",
        ordinal_endings={
            "-й": "ordinal-masculine",
            "-я": "ordinal-feminine",
            "-е": "ordinal-neuter",
            "-го": "ordinal-masculine-genitive",
            "-му": "ordinal-masculine-dative",
            "-м": "ordinal-masculine-locative",
            "-ю": "ordinal-feminine-accusative",
            "-х": "ordinal-plural-genitive",
        },
        abbreviations={"т. е.": "то есть", "№": "номер"},
    ),
    "pl": Conventions(
        point="przecinek",
        minus="minus",
        to="do",
        currencies={
            "$": "dolar dolary dolarów",
            "€": "euro",
            "£": "funt funty funtów",
            "zł": "złoty złote złotych",
        },
        one="jeden",
        full_hour="{hour} zero zero",
        abbreviations={"np.": "na przykład"},
    ),
}
