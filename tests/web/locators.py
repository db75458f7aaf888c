"""The parts of the Job Manager, found as a user finds them, and jobs to look at there."""

from torsion.client import NewJob, NewTask


def start(client, name, command="true", sweep=None, **options):
    tasks = [NewTask(command, sweep=sweep)]
    return client.create_job(NewJob(name=name, tasks=tasks, submit=True, **options)).job_id


def field(page, label):
    return page.get_by_label(label, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def state(page):
    return page.get_by_label("State of the job")


def output(page):
    return page.get_by_role("region", name="Output", exact=True)


def names(page):
    return page.locator("tbody .opener")


def errors(page):
    return page.get_by_role("region", name="Errors")


def badges(page):
    return page.locator("tbody .badge")


def reason(page):
    return page.get_by_role("note", name="Reason")


def toasts(page):
    return page.locator("#toasts")


def qsub(cluster, script, *options, **how):
    """Returns the job's number."""
    return int(cluster.submit(script, *options, **how).partition(".")[0].removesuffix("[]"))


def opened_job(page):
    """Returns the number of the job to which a form has led."""
    state(page).wait_for()
    return int(page.url.rpartition("/")[2])
