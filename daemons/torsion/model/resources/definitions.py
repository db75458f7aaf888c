"""The resources that a site defines with `create resource`."""

from torsion.model.cluster.attributes import Attribute, AttributeKind, table

RESOURCE_ATTRIBUTES = table(
    Attribute("type", AttributeKind.TEXT, "string", managers_only=True),
    Attribute("flag", AttributeKind.TEXT, managers_only=True),
)
