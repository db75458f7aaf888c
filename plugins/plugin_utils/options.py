"""Takes a run's options and its --limit from Ansible, and has them checked."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

from ansible.errors import AnsibleError

from torsion.admin.controller.inventory import ansible_internals
from torsion.admin.controller.inventory.source import where_of
from torsion.admin.controller.inventory.values import Mistake, Mistakes, Value
from torsion.admin.controller.site.description import Site
from torsion.admin.controller.site.options import (
    Options,
    is_meant_for_us,
    limit_mistakes,
    read_options,
)

# The playbooks set these themselves, so a second playbook of the same run finds them.
_OWN_FACTS = (
    "torsion_cluster",
    "torsion_distribution",
    "torsion_heads",
    "torsion_host",
    "torsion_install_state",
    "torsion_preflight",
)


def options_of(action: Any, playbook: str, site: Site, variables: dict[str, Any]) -> Options:
    """Returns the run's options. Raises BadInventory with all mistakes in them."""
    mistakes, extra = Mistakes(), ansible_internals.extra_variables(action._loader)
    hostvars, groups = variables["hostvars"], variables["groups"]
    has_run = isinstance(variables.get("torsion_cluster"), Mapping)

    @cache
    def is_option(name: str) -> bool:
        own = has_run and name in _OWN_FACTS and name not in extra
        return not own and is_meant_for_us(name, name in extra)

    standing = set()
    for host in site.hosts:
        raw = ansible_internals.raw_variables(hostvars, host.name)
        for name in (name for name in raw if name not in extra and is_option(name)):
            standing.add(name)
            place = where_of(raw[name], where_of(name, "the inventory"))
            advice = "the inventory takes only pbs_ variables; give a playbook's options with -e"
            mistakes.add(Mistake(f"{place}: {name}: {advice}"))
    given = {}
    for name in (name for name in variables if name not in standing and is_option(name)):
        place = "the command line" if name in extra else where_of(name, "the playbook")
        try:
            given[str(name)] = _value(action._templar.template(variables[name]), str(name), place)
        except AnsibleError as error:
            mistakes.add(Mistake(f"{place}: {name}: {error.message}"))
    limit = variables.get("ansible_limit")
    for mistake in _limit_mistakes(hostvars, groups) if limit is not None else ():
        mistakes.add(mistake)
    return read_options(playbook, given, limit, site, groups, mistakes)


def _limit_mistakes(hostvars: Any, groups: Mapping[str, list[str]]) -> Iterator[Mistake]:
    matches = partial(ansible_internals.matches_any_host, hostvars)
    return limit_mistakes(
        ansible_internals.limit_terms(hostvars), matches, [*groups, *groups["all"]]
    )


def _value(data: object, name: str, place: str) -> Value:
    if isinstance(data, list | tuple):
        return Value([_value(each, name, place) for each in data], name, place)
    if isinstance(data, Mapping):
        return Value({str(key): _value(data[key], name, place) for key in data}, name, place)
    return Value(None if data is None else "".join(str(data)), name, place)
