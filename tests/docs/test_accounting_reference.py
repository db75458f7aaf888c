from tests.support.paths import CHECKOUT
from tests.support.server import Server
from tests.support.sharing import end_after, records


def test_the_reference_names_every_field_of_a_record():
    server = Server("n1 np=4 gpus=1")
    server.qmgr("set server account_budget.chem = 5")
    end_after(
        server, server.start(server.submit("gpus=1,walltime=9", account="chem", project="p")), 1
    )
    page = (CHECKOUT / "docs/reference/accounting.md").read_text()
    written = {name for record in records(server.writes) for name in record.fields}
    missing = {name for name in written if f"`{name}`" not in page}
    assert "cost" in written
    assert all(name.startswith("Resource_List.") for name in missing), missing
