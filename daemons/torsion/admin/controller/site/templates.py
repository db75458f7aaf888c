"""Rendering the collection's templates.

The roles use plain Jinja rather than Ansible's templating, so that `torsion local` renders the
same files. Plain Jinja never treats a value as a template, so a `{{` in somebody's text stays text.
"""

import glob
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta

import torsion
from torsion.formats.torque import config_text

COLLECTION = Path(torsion.__file__).parents[1] / "ansible_collections/torsion/cluster"


def quoted(text: str) -> str:
    """A string as TOML and Redis's configuration both read it."""
    return json.dumps(text, ensure_ascii=False)


def qmgr_value(text: str) -> str:
    return text if re.fullmatch(r"[\w.:@/+*-]+", text) else config_text.quoted(text)


def tmpfiles_literal(path: str) -> str:
    """systemd-tmpfiles takes a path for a pattern, and `%` for the start of a specifier."""
    return glob.escape(path.rstrip("/")).replace("%", "%%")


def sshd_user(name: str) -> str:
    """A pattern for the name. Releases of sshd differ in how a blank or a backslash is quoted."""
    return re.sub(r"[^\w.@$-]", "?", name)


class Templates:
    def __init__(self, notice: str, overrides: Sequence[Path] = ()) -> None:
        """`notice` heads each file, and a template in `overrides` takes the place of ours."""
        ours = jinja2.FileSystemLoader(COLLECTION / "templates", "utf-8-sig")
        theirs = jinja2.FileSystemLoader(overrides, "utf-8-sig")
        self._jinja = jinja2.Environment(
            # A site's template includes the one that it replaces as `torsion/NAME`.
            loader=jinja2.ChoiceLoader([jinja2.PrefixLoader({"torsion": ours}), theirs, ours]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        self._jinja.globals["notice"] = notice
        self._jinja.filters.update(
            quoted=quoted,
            qmgr_value=qmgr_value,
            sshd_user=sshd_user,
            tmpfiles_literal=tmpfiles_literal,
            prefixed=lambda text, prefix: prefix + text,
        )

    def render(self, name: str, **variables: object) -> str:
        return self._jinja.get_template(name).render(variables)

    def render_for(self, name: str, hostvars: Any, host_name: str, /, **variables: object) -> str:
        """Like `render`, but any other name in the template is one of the host's variables."""
        wanted = self.variables_of(name) - variables.keys()
        # Ansible gathers a host's variables anew each time, and most templates need none.
        known = hostvars[host_name] if wanted else {}
        inherited = {each: known[each] for each in wanted if each in known}
        return self.render(name, **{"hostvars": hostvars, **inherited, **variables})

    def variables_of(self, name: str) -> set[str]:
        """Returns the names that the template and those it includes use without defining them."""
        assert self._jinja.loader
        tree = self._jinja.parse(self._jinja.loader.get_source(self._jinja, name)[0])
        included = filter(None, jinja2.meta.find_referenced_templates(tree))
        return jinja2.meta.find_undeclared_variables(tree).union(*map(self.variables_of, included))
