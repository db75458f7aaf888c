"""A queue's limit is accepted only if it can be compared with a request."""

import pytest

from torsion.formats.torque.attribute_edits import assign, resolve
from torsion.model.errors import Code, Refused
from torsion.protocol.client.requests import Assignment, QmgrObject

pytestmark = pytest.mark.parametrize("bound", ["resources_max", "resources_min"])


def values_after(bound, setting):
    resource, _, value = setting.partition("=")
    values, name = {}, f"{bound}.{resource}"
    assign(values, *resolve(QmgrObject.QUEUE, name), Assignment(name, "=", value))
    return values


@pytest.mark.parametrize(
    "setting", ["feature=ib", "place=pack", "arch=x86_64", "dmem=lots", "mppwidth=wide", "gres=::"]
)
def test_a_limit_that_could_never_apply_is_refused(bound, setting):
    with pytest.raises(Refused) as raised:
        values_after(bound, setting)
    assert raised.value.code is Code.BAD_VALUE


@pytest.mark.parametrize(
    "setting",
    [
        "gres=gpu:1", "dmem=1gb", "mppwidth=4", "matlab=2", "nodes=2:ppn=4", "nodect=2",
        "procct=8", "walltime=01:00:00", "mem=4gb",
    ],
)  # fmt: skip
def test_a_limit_on_an_amount_is_stored(bound, setting):
    resource, _, value = setting.partition("=")
    assert values_after(bound, setting) == {f"{bound}.{resource}": value}
