"""Small and capital letters, as each language pairs them."""

import re

# In these languages' Latin alphabets, I pairs with ı, and İ with i.
_DOTLESS_I = re.compile(r"(tr|tur|az|aze|azj|azb|crh|gag|tt|tat)(?![a-z])", re.IGNORECASE)


def has_dotless_i(language: str) -> bool:
    return _DOTLESS_I.match(language) is not None


def lower_case(text: str, language: str) -> str:
    if has_dotless_i(language):
        text = text.replace("I", "ı")
    return text.replace("İ", "i").lower()  # Python would put a second dot on that i


def capitalised(text: str, language: str) -> str:
    """The text with a capital first letter, and the rest unchanged."""
    first = "İ" if text.startswith("i") and has_dotless_i(language) else text[:1].upper()
    return first + text[1:]
