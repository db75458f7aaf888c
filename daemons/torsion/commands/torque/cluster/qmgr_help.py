"""What qmgr's `help` says."""

import textwrap

from torsion.formats.torque.qmgr_language import ATTRIBUTES, OBJECTS_IN_WORDS, VERBS

_GENERAL = f"""\
VERB OBJECT [NAME[,NAME]...] [ATTRIBUTE[.RESOURCE] OPERATOR VALUE[, ...]]

  VERB      create, delete, set, unset, list, print, active, help or quit
  OBJECT    {OBJECTS_IN_WORDS};
            the server needs no name, and @default means all
  OPERATOR  = replaces, += adds or appends, -= subtracts or removes

Verbs and objects may be shortened: `p s` is `print server`.
`help VERB` gives examples, and `help OBJECT` lists its attributes.
"""
_VERBS = {
    "create": "Makes an object, such as a queue.\n  create queue long queue_type = Execution\n"
    "  create node c07 np = 32, properties = ib",
    "delete": "Removes an object that no job uses.\n  delete queue long",
    "set": "Changes attributes.\n  set queue long resources_max.walltime = 168:00:00\n"
    '  set server managers += ana@head\n  set node c07 note = "fan on order"',
    "unset": "Returns attributes to their defaults.\n  unset queue long resources_max.walltime",
    "list": "Shows attributes, with those that are only reported.\n  list queue long\n"
    "  list node @default state, note",
    "print": "Shows the commands that would make the same configuration.\n"
    "  print server\n  print node @default",
    "active": "Chooses the objects that later commands mean when they name none.\n"
    "  active queue short,long\n  set queue started = False",
    "quit": "Leaves qmgr.",
    "exit": "Leaves qmgr.",
    "help": _GENERAL.rstrip(),
}


def help_on(topic: str) -> str:
    word = topic.lower().partition(" ")[0]
    if word and (verb := next((verb for verb in VERBS if verb.startswith(word)), None)):
        return f"{_VERBS[verb]}\n"
    for kind, table in ATTRIBUTES.items():
        if word and f"{kind}s".startswith(word):
            names = ", ".join(name for name, attribute in table.items() if attribute.effective)
            listed = textwrap.indent(textwrap.fill(names, 76), "  ")
            return f"The attributes of a {kind} that have an effect:\n{listed}\n"
    return _GENERAL
