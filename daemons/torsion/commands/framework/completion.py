"""Generates a command's bash completion from its definition."""

import shlex
from collections.abc import Iterator

from torsion.commands.framework.definition import Command
from torsion.commands.framework.manual import offered_options
from torsion.commands.framework.parser import spelled


def completion(command: Command) -> str:
    """Offers verbs, flags, their choices, queues and the user's jobs, or else file names."""
    if command.slashes:
        return _slash_completion(command)
    # A verb's pattern must come before that of its command, which would match too.
    cases = "".join(map(_dash_case, reversed(list(command.with_verbs()))))
    return f"""\
_torsion_{command.name}() {{
    local words= typed
    read -ra typed <<<"${{COMP_LINE:0:COMP_POINT}}."
    case "{command.name} ${{typed[*]:1}}" in
{cases}    esac
    mapfile -t COMPREPLY < <(set -f; compgen -W "$words" -- "$2")
}}
complete -o default -F _torsion_{command.name} {command.name}
"""


def _dash_case(command: Command) -> str:
    """Bash gives the word that is being typed as $2, and the word before it as $3."""
    values = "".join(
        f"            {'|'.join(each.flags.split())}) {_offer(each.value, each.choices)} ;;\n"
        for each in offered_options(command)
        if each.value
    )
    flags = " ".join(option.flags for option in offered_options(command))
    operands = _offer(command.operands, tuple(each.verb for each in command.verbs))
    return f"""\
        '{command.name} '*) case $3 in
{values}            *) if [[ $2 == -* ]]; then words='{flags}'; else {operands}; fi ;;
        esac ;;
"""


def _slash_completion(command: Command) -> str:
    """Bash breaks words at a colon, so this reads the line itself."""
    verbs = " ".join(each.verb for each in command.verbs)
    cases = [case for each in command.verbs or (command,) for case in _slash_cases(each)]
    if verbs:
        cases.append(f"        '{command.name} |'*) words='{verbs} --help --version' ;;")
    return f"""\
_torsion_{command.name}() {{
    local words= line=${{COMP_LINE:0:COMP_POINT}}
    line="{command.name} ${{line#* }}"
    line=${{line,,}}
    case "${{line% *}} |${{line##* }}" in
{chr(10).join(cases)}
    esac
    mapfile -t COMPREPLY < <(set -f; compgen -W "$words" -- "$2")
    [[ ${{COMPREPLY[0]}} != *: ]] || compopt -o nospace 2>/dev/null || :
}}
complete -o default -F _torsion_{command.name} {command.name}
"""


def _slash_cases(command: Command) -> Iterator[str]:
    """Each case matches the words before the one that is being typed, a bar, and that word."""
    start = f"'{command.name} '*"
    valued = [option for option in offered_options(command) if option.value]
    for option in valued:
        name = option.flag[2:]
        patterns = f"{start}'|/{name}:'*|{start}'|--{name}='*|{start}'--{name} |'*"
        yield f"        {patterns}) {_offer(option.value, option.choices, numbers=True)} ;;"
    slashes = (
        spelled(command, each.flag) + ":" * (each in valued) for each in offered_options(command)
    )
    yield f"        {start}'|/'*) words='{' '.join(slashes)}' ;;"
    dashes = " ".join(each.flags for each in offered_options(command))
    yield f"        {start}'|-'*) words='{dashes}' ;;"
    if "JOB" in command.operands:
        yield f"        '{command.name} |'*) {_offer('JOB', numbers=True)} ;;"


def _offer(name: str, choices: tuple[str, ...] = (), numbers: bool = False) -> str:
    if choices:
        return f"words={shlex.quote(' '.join(choices))}"
    if "JOB" in name:
        cut = " | grep -o '^[0-9]*'" if numbers else ""
        return f'words=$(PBS_CLIENTRETRY=1 qselect -u "$USER" 2>/dev/null{cut})'
    if "QUEUE" in name:
        return "words=$(PBS_CLIENTRETRY=1 qstat -Q 2>/dev/null | awk 'NR > 2 {print $1}')"
    return ":"
