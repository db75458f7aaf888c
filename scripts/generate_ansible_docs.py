"""Writes the inventory reference's tables, and each host role's argument spec and README.

Run it as `.venv/bin/python scripts/generate_ansible_docs.py` after a change to variable_table.py,
or to the facts that a role uses.
"""

import io
import os
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML

from torsion.admin.controller.inventory.variable import Variable
from torsion.admin.controller.inventory.variable_table import CLUSTER_WIDE, PER_HOST

CHECKOUT = Path(__file__).parents[1]
REFERENCE = CHECKOUT / "docs/reference/inventory.md"
NOTICE = "scripts/generate_ansible_docs.py writes this. Do not edit it by hand."
EVERY_HOST, HEADS, NODES = "every host", "the heads", "the compute nodes"

# Each role that site.yml applies, with the hosts that get it and what it does.
HOST_ROLES = {
    "site_services": (
        EVERY_HOST,
        "Set up the firewall, SSSD, mounts, Lmod, Apptainer and mail on request, and SELinux",
    ),
    "base": (EVERY_HOST, "Install the packages, the accounts, Torsion's code and its settings"),
    "chrony": (EVERY_HOST, "Synchronize the clocks with chrony, if pbs_chrony is true"),
    "shared_home": (EVERY_HOST, "Export the head's /home and mount it, if pbs_shared_home is true"),
    "retention": (EVERY_HOST, "Configure systemd-tmpfiles for jobs' files, and protect the logs"),
    "ssh": (EVERY_HOST, "Set up /etc/hosts, host-based SSH authentication and the users' keys"),
    "redis": (HEADS, "Run Redis, and with three heads also Sentinel"),
    "server": (HEADS, "Run pbs_server"),
    "scheduler": (HEADS, "Run pbs_sched"),
    "client": (EVERY_HOST, "Run trqauthd, through which the commands reach the server"),
    "mom": (NODES, "Run pbs_mom, and install the site's prologues and epilogues"),
    "queues": (HEADS, "Apply the inventory's nodes, queues and server attributes"),
    "web": (HEADS, "Run the Job Manager and the REST API, if pbs_web is true"),
    "smoke_test": (NODES, "Run a test job on each node, and go between the nodes over SSH"),
}
# Each fact that a host role may use, with the role that sets it and what it holds.
FACTS = {
    "torsion_cluster": ("inventory", "The checked cluster-wide settings and the run's options."),
    "torsion_heads": ("inventory", "The heads that take part, and the one to act through."),
    "torsion_host": ("preflight", "The checked settings of this host."),
    "torsion_distribution": ("preflight", "What this host's distribution calls things."),
    "torsion_preflight": ("preflight", "What was found on this host before any change."),
}
_LINK = re.compile(r"\[([^]]+)\]\(([^)]+)\)")


def generated_files() -> dict[Path, str]:
    files = {REFERENCE: _reference()}
    for role in HOST_ROLES:
        directory = CHECKOUT / "roles" / role
        variables = [each for each in (*PER_HOST, *CLUSTER_WIDE) if role in each.roles]
        tasks = "".join(path.read_text() for path in directory.glob("[tv]*/*.yml"))
        facts = [name for name in FACTS if re.search(rf"\b{name}\b", tasks)]
        files[directory / "meta/argument_specs.yml"] = _argument_spec(role, variables, facts)
        files[directory / "README.md"] = _readme(role, variables, facts)
    return files


def _reference() -> str:
    text = REFERENCE.read_text()
    for name, variables in (("per host", PER_HOST), ("cluster-wide", CLUSTER_WIDE)):
        before, begin, rest = text.partition(f"<!-- Begin {name}: {NOTICE} -->\n")
        _, end, after = rest.partition(f"<!-- End {name} -->\n")
        text = f"{before}{begin}\n{_table(variables)}\n{end}{after}".replace(
            "](inventory.md#", "](#"
        )
    return text


def _table(variables: Iterable[Variable]) -> str:
    rows = (f"| `{each.name}` | {_default(each)} | {each.description} |\n" for each in variables)
    return "| Variable | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def _default(variable: Variable) -> str:
    return variable.if_unset if variable.default is None else f"`{str(variable.default).lower()}`"


def _argument_spec(role: str, variables: list[Variable], facts: list[str]) -> str:
    options: dict[str, dict[str, object]] = {}
    for variable in variables:
        text = _LINK.sub(r"\1", variable.description)
        option: dict[str, object] = {"type": variable.type}
        if variable.default is not None:
            option["default"] = variable.default
        elif variable.if_unset != "none":
            text += f" Default: {variable.if_unset}."
        options[variable.name] = option | {"description": re.sub("`(.*?)`", r"C(\1)", text)}
    for name in facts:
        description = f"{FACTS[name][1]} The role {FACTS[name][0]} sets this fact."
        options[name] = {"type": "dict", "required": True, "description": description}
    main = {"short_description": HOST_ROLES[role][1], "options": options}
    yaml, output = YAML(), io.StringIO()
    yaml.width = 90
    yaml.dump({"argument_specs": {"main": main}}, output)
    return f"---\n# {NOTICE}\n" + re.sub(" +\n", "\n", output.getvalue())


def _readme(role: str, variables: list[Variable], facts: list[str]) -> str:
    hosts, summary = HOST_ROLES[role]

    def relocated(link: re.Match[str]) -> str:
        return f"[{link[1]}](../../{os.path.normpath(f'docs/reference/{link[2]}')})"

    usage = (
        f"`site.yml` applies this role to {hosts}, under the tag `{role}`. It needs the roles"
        " `inventory`, `install_state` and `preflight` to have run; see"
        " [the roles' README](../README.md)."
    )
    if facts:
        usage += f" It reads these facts: {', '.join(f'`{name}`' for name in facts)}."
    table = (
        _LINK.sub(relocated, _table(variables))
        if variables
        else "It has no variables of its own.\n"
    )
    title = f"<!-- {NOTICE} -->\n\n# torsion.cluster.{role}"
    return "\n\n".join((title, f"{summary}.", textwrap.fill(usage, 100), table))


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
