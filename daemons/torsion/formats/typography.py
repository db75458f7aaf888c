"""Undoes what word processors and web pages do to dashes, quotes and blanks.

The surrogates are the same characters as Windows-1252 saves them.
"""

import re

DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212\ufe58\ufe63\uff0d\udc96\udc97"
SINGLE_QUOTES = "\u2018\u2019\u201a\u201b\u2039\u203a\uff07\udc91\udc92"
DOUBLE_QUOTES = "\u201c\u201d\u201e\u201f\u00ab\u00bb\uff02\udc93\udc94"

# In Shift JIS and GBK, the bytes of Windows-1252's dashes begin other characters.
_LEADING_DASH = re.compile(
    f"^(?![\udc96\udc97].*[\udc80-\udcff])(?:[{DASHES}]-?|-[{DASHES}])(?=[A-Za-z])"
)
_PUNCTUATION = str.maketrans(
    dict.fromkeys(DASHES, "-") | dict(zip("，：＝％＃", ",:=%#", strict=True))
)
_BLANK = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000\udca0]")
_QUOTED = re.compile(
    "|".join(f" *[{q}][^{q}]*+[{q}] *" for q in ("'" + SINGLE_QUOTES, '"' + DOUBLE_QUOTES))
)
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def plain_option(word: str) -> str:
    return _LEADING_DASH.sub("-", word)


def plain_punctuation(text: str) -> str:
    """Use it only for values with a grammar, since a name or path may mean such characters."""
    return text.translate(_PUNCTUATION)


def unquoted(text: str) -> str:
    """Removes quotes around the whole text, which a program that uses no shell passes on."""
    while found := _QUOTED.fullmatch(text):
        text = found[0].strip()[1:-1]
    return text


def plain_blanks(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", _BLANK.sub(" ", text))
