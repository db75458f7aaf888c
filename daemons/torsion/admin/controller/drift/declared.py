"""Works out the configuration that site.yml would apply to the server."""

from torsion.admin.controller.inventory.loading import Loaded
from torsion.admin.controller.site.templates import Templates
from torsion.admin.head.drift.configuration import Configuration, configuration_of
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration


def declared_by(inventory: Loaded) -> Configuration:
    """Renders and parses the templates, since a site may have its own."""
    templates = Templates("", [inventory.directory.parent / "templates"])
    readers = {"nodes.j2": parse_nodes_file, "server.qmgr.j2": parse_declaration}
    site = inventory.site

    def render(name: str) -> bytes:
        return templates.render_for(name, inventory.hostvars, site.server.name, site=site).encode()

    return configuration_of(
        directive for name, parse in readers.items() for directive in parse(render(name), name)
    )
