"""Parses the options in one #PBS line, and checks the remark that may follow them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from torsion.formats.torque.submission.values import ATTRIBUTES
from torsion.formats.typography import (
    DOUBLE_QUOTES,
    SINGLE_QUOTES,
    plain_option,
    plain_punctuation,
)
from torsion.model.resources.resource_names import KNOWN, SIZES, TIMES

# These have a grammar in which # and typographic punctuation cannot be meant.
PUNCTUATED = frozenset(("-a", "-J", "-j", "-k", "-l", "-M", "-m", "-p", "-q", "-r", "-t"))
_ATTACHED_COMMENT = re.compile(r"#(?!(?:excl|shared)\b)")
_CLOSING = {"'": "'", '"': '"'} | {
    quote: kind + plain
    for kind, plain in ((SINGLE_QUOTES, "'"), (DOUBLE_QUOTES, '"'))
    for quote in kind
}
_ORDINARY = re.compile(rf"[^\s\\'\"{SINGLE_QUOTES}{DOUBLE_QUOTES}]+")
_BLANKS = re.compile(r"\s*")
_WORD = re.compile(r"\S*")
_SETTING = r"[A-Za-z][\w.]{0,60} ?="
_LONGEST_SPACED_LIST = 1000
_NODES_LAST = re.compile(r"(?i)\bnodes=[^,]*,?$")
_REQUESTED = "|".join(sorted({*KNOWN, *ATTRIBUTES, "ppn"} - {"x"}))
# These find a request anywhere in a remark: `mem=4gb`, and without the `=`, `mem 4gb`.
_REQUEST = re.compile(rf"(?i)(?<![\w.])({_REQUESTED}) ?= ?(?=\S)")
_AMOUNT = re.compile(
    rf"(?i)(?<![\w.])(?:({'|'.join(SIZES)}):? ?(?=[0-9.]+ ?[kmgt]i?b?\b)"
    rf"|({'|'.join(TIMES)}):? ?(?=[0-9]+:[0-9]))"
)
_PARENTHESES = re.compile(r"\([^()]*\)")
# A remark may explain the letters of these options, as in `-m abe a=abort`.
_LETTERS = {"-j": "oen", "-k": "oedn", "-m": "abefjnp", "-r": "yn"}

# Where blanks inside a list have one reading. Each is tried on the end of the value so far, a line
# break for the blanks, and the text that follows.
_ASSIGNMENT = r"(?:^|[,:+])[A-Za-z_][\w.]*(?:\n=|=\n[^-#\s])"
_SETTINGS = rf"{_ASSIGNMENT}|[,:+]\n{_SETTING}|\n[,:+] *{_SETTING}"
_COMMA = r",\n{item}|\n, *{item}"
_INDICES = r"[,%-]\n[0-9]|\n[,%-] *[0-9]"
_CONTINUES = {
    flag: re.compile(pattern)
    for flag, pattern in {
        "-l": rf"{_SETTINGS}|[:+]\n[0-9]|\n\+ *[0-9]|(?:mem|file)=[0-9.]+\n(?i:[kmgtp]i?b?|b)\b",
        "-W": rf"{_SETTINGS}|:\n[0-9]|,\n(?:[a-z]+:|\S+@)",
        "-v": _ASSIGNMENT + "|" + _COMMA.format(item=r"\w+ *(?:[=,#]|-|$)"),
        "-M": _COMMA.format(item=r"(?:\S+@|[\w.-]+ *(?:[,#]|$))"),
        "-S": _COMMA.format(item="/"),
        "-c": _COMMA.format(item="[a-z]"),
        "-m": r",\n[abef]\b|\n[abef](?: [abef])* *(?:[-#]|$)",
        "-t": _INDICES,
        "-J": _INDICES,
    }.items()
}


@dataclass
class Directive:
    options: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_directive(text: str, takes_value: Mapping[str, bool]) -> Directive:
    """`takes_value` has every flag that may be there. Raises ValueError."""
    directive, scanner = Directive(), _Scanner(text, takes_value)
    directive.options += scanner.options()
    while stray := scanner.next_word():
        if flag := _list_of(stray, directive.options):
            _add_to_list(directive.options, flag, scanner.value(flag))
            directive.options += scanner.options()
        else:
            _read_remark(directive, scanner.rest(), takes_value)
            break
    return directive


def _list_of(stray: str, options: list[tuple[str, str]]) -> str:
    """Returns the previous flag if the stray word can only be a further item of its list."""
    flag, value = options[-1] if options else ("", "")
    name, equals, _ = plain_punctuation(stray).lower().lstrip(",:").partition("=")
    if equals and name in re.split("[,:+=]", value.lower()):
        return ""
    belongs = {
        "-l": equals and (name in KNOWN or (name == "ppn" and _NODES_LAST.search(value))),
        "-v": equals and name.isidentifier(),
        "-W": equals and name in ATTRIBUTES,
        "-M": re.fullmatch(r"\w[\w.+-]*@[\w.-]+,?", stray),
    }
    return flag if belongs.get(flag) else ""


def _add_to_list(options: list[tuple[str, str]], flag: str, item: str) -> None:
    before, item = options[-1][1].rstrip(",:"), item.lstrip(",:")
    if len(before) > _LONGEST_SPACED_LIST:
        raise ValueError(f"join the items of {flag} with commas, not blanks")
    options[-1] = flag, f"{before}{':' if item.lower().startswith('ppn=') else ','}{item}"


def _read_remark(directive: Directive, remark: str, takes_value: Mapping[str, bool]) -> None:
    remark = re.split(r"\s#", remark, maxsplit=1)[0].strip()
    words = re.finditer(r"\S+", remark)
    flag = next((word for word in words if plain_option(word[0])[:2] in takes_value), None)
    _require_remark(remark[: flag.start()].strip() if flag else remark, directive.options)
    options, whole = _leading_options(remark[flag.start() :], takes_value) if flag else ([], False)
    if flag and options and "(" not in remark[: flag.start()].rpartition(")")[2]:
        # Torque obeys options that end the line, and a script may rely on it.
        if not whole or dict(options).keys() & dict(directive.options).keys():
            raise ValueError(
                f"'{remark[:60]}' may be a remark or more options; put # before a remark, "
                "and each option on a line of its own"
            )
        directive.options += options
        directive.warnings.append(f"'{remark[: flag.start()].strip()[:60]}' is ignored")
    elif flag or not directive.options or _REQUEST.search(plain_punctuation(remark)):
        directive.warnings.append(f"'{remark[:60]}' is taken for a remark and ignored")


def _require_remark(remark: str, options: list[tuple[str, str]]) -> None:
    """Raises ValueError if the text is not an option but seems to ask for something."""
    plain, shown = plain_punctuation(remark), remark[:60]
    last = options[-1][0] if options else ""
    if not options and (lone := re.fullmatch(r"[_+=~]?([A-Za-z]) +(\S+|\w+ ?=.*)", plain)):
        raise ValueError(f"'{shown}' lacks its dash; write -{lone[1]} {lone[2][:60]}")
    if not options and re.match(f"[{''.join(_CLOSING)}] ?-[A-Za-z]", plain):
        raise ValueError(f"'{shown}' is not an option; remove the quotes around it")
    if request := _request_in(plain, options):
        name, value = request
        flag = "-W" if name.lower() in ATTRIBUTES and name.lower() != "x" else "-l"
        advice = f"write {flag} {name}={value}"
        if name.lower() == "ppn":
            advice = f"write -l nodes=N:ppn={value}"
        elif name.lower() not in (*KNOWN, *ATTRIBUTES):
            advice = "put its flag before it, such as -l for a resource or -v for a variable"
        raise ValueError(f"'{shown}' is not an option; {advice}, or put # before a remark")
    if last == "-l" and re.match("[:+][A-Za-z]", plain):
        raise ValueError(
            f"a blank parts '{shown}' from the value of -l; remove it, or put # before a remark"
        )
    if last in ("-t", "-J", "-W") and re.fullmatch(r"(?:[0-9][\w.\[\]-]*(?: |$)){1,99}", plain):
        joiner = "colon" if last == "-W" else "comma"
        raise ValueError(
            f"a blank parts '{shown}' from the list of {last}; join it with a {joiner}"
        )


def _request_in(remark: str, options: list[tuple[str, str]]) -> tuple[str, str] | None:
    """The name and value of what a remark seems to ask for, outside parentheses."""
    flag, value = options[-1] if options else ("", "")
    already_set = re.findall(r"(\w+)=", value.lower())
    # At the start, an unknown name is probably a mistyped resource or a site's own.
    if first := re.match(r"[,:;]? ?([A-Za-z][\w.]{0,60})( ?=|:? ?(?=[0-9]))", remark):
        name = first[1].lower()
        if "=" in first[2]:
            asks = not set(name) <= set(_LETTERS.get(flag, ""))
        else:
            known = name in KNOWN or name == "ppn"
            asks = known and flag in ("", "-l") and name not in already_set
        if asks:
            return first[1], _value_at(remark, first.end())
    remark = _PARENTHESES.sub("", remark)
    if found := _REQUEST.search(remark):
        return found[1], _value_at(remark, found.end())
    for found in _AMOUNT.finditer(remark):
        if (name := found[1] or found[2]).lower() not in already_set:
            return name, _value_at(remark, found.end())
    return None


def _value_at(remark: str, start: int) -> str:
    return remark[start:].strip().rstrip("".join(_CLOSING))[:60]


def _leading_options(
    text: str, takes_value: Mapping[str, bool]
) -> tuple[list[tuple[str, str]], bool]:
    """Returns the options at the start of the text, and whether they are all of it."""
    scanner = _Scanner(text, takes_value)
    try:
        return scanner.options(), not scanner.next_word()
    except ValueError:
        return [], False


class _Scanner:
    def __init__(self, text: str, takes_value: Mapping[str, bool]) -> None:
        self._text = re.sub(r"^\s*(\S) (?=[A-Za-z] )", _closed_up, text)
        self._takes_value = takes_value
        self._at = 0

    def rest(self) -> str:
        return self._text[self._at :]

    def skip(self, word: str) -> None:
        self._at += len(word)

    def next_word(self) -> str:
        """Looks at the next word without consuming it. It is empty at a comment or the end."""
        self.skip(self._match(_BLANKS))
        word = self._match(_WORD)
        return "" if plain_punctuation(word[:1]) == "#" else word

    def options(self) -> list[tuple[str, str]]:
        """Reads options up to the first word that is not one."""
        options = []
        while re.match("--?[A-Za-z]", plain := plain_option(word := self.next_word())):
            self._at += len(word) - len(plain) + 1
            for letter in plain[1:]:
                flag = f"-{letter}"
                if letter == "#":
                    break
                if flag not in self._takes_value:
                    raise ValueError(f"invalid option {plain[:60]}; see qsub --help")
                self.skip(letter)
                options.append((flag, self.value(flag) if self._takes_value[flag] else ""))
                if self._takes_value[flag]:
                    break
        return options

    def value(self, flag: str) -> str:
        if self.next_word() == "=":
            self.skip("=")
        word = self.next_word()
        if not word or (flag != "-F" and plain_option(word) in self._takes_value):
            raise ValueError(f"{flag} needs a value")
        parts = [self._word(flag).removeprefix("=")]
        while flag in _CONTINUES and self.next_word():
            around = "".join(parts[-4:])[-80:] + "\n" + self._text[self._at : self._at + 80]
            if not _CONTINUES[flag].search(plain_punctuation(around)):
                break
            parts.append(self._word(flag))
        return "".join(parts)

    def _word(self, flag: str) -> str:
        """Reads a word and removes its quoting, except what protects the commas of a variable."""
        parts: list[str] = []
        while (character := self._text[self._at : self._at + 1]).strip():
            last = parts[-1][-1:] if parts else ""
            if ordinary := self._match(_ORDINARY):
                ordinary = plain_punctuation(ordinary) if flag in PUNCTUATED else ordinary
                comment = flag in PUNCTUATED and _ATTACHED_COMMENT.search(ordinary)
                parts.append(ordinary[: comment.start()] if comment else ordinary)
                self.skip(parts[-1])
                if comment:
                    break
            elif character == "\\":
                escaped = self._text[self._at : self._at + 2]
                # A backslash before a letter is that of a Windows account, such as AD\hpc.
                account = flag in ("-M", "-u", "-W") and escaped[1:].isalnum()
                kept = account or (flag == "-v" and escaped == "\\,")
                parts.append(escaped if kept else escaped[1:])
                self.skip(escaped)
            elif character.isascii() or last in ("", "=", ","):
                quoted = self._quoted(character)
                protects = flag == "-v" and last == "="
                parts.append(quoted.replace(",", "\\,") if protects else quoted)
            else:  # an apostrophe
                parts.append(character)
                self.skip(character)
        return "".join(parts)

    def _quoted(self, quote: str) -> str:
        escape = r'\\["\\]|' if quote == '"' else ""
        closing = _CLOSING[quote]
        found = re.compile(f"((?:{escape}[^{closing}])*+)[{closing}]").match(
            self._text, self._at + 1
        )
        if not found:
            raise ValueError(f"the quote in {self.rest()[:40]} is never closed")
        self._at = found.end()
        return re.sub(r'\\(["\\])', r"\1", found[1]) if escape else found[1]

    def _match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at)
        return found[0] if found else ""


def _closed_up(start: re.Match[str]) -> str:
    """Closes the gap in `- l nodes=1`, which can only mean `-l`."""
    return "-" if plain_punctuation(start[1]) == "-" else start[0]
