"""Makes docs/users/job-manager.png: `python -m tests.web.screenshot`.

It needs Debian's chromium, fonts-inter and pngquant.
"""

import shutil
import subprocess

from playwright.sync_api import expect

from tests.support.browser import chromium, sign_in, visit
from tests.support.cluster import running_cluster
from tests.support.paths import CHECKOUT
from tests.support.web import Web
from torsion.client import NewJob, NewTask, Sweep

PICTURE = CHECKOUT / "docs/users/job-manager.png"
# The last runs are made to wait, so that the picture is of a sweep under way.
PRICER = f"""#!/bin/sh
case $1 in 1.0[6-9]) sleep 600;; esac
exec {CHECKOUT}/examples/asian_options "$@"
"""


def main():
    with running_cluster(nodes=3, np=1) as cluster, chromium() as browser:
        pricer = cluster.work / "asian_options"
        pricer.write_text(PRICER)
        shutil.copymode(CHECKOUT / "examples/asian_options", pricer)
        web, sweep = Web(cluster), NewTask("asian_options 1.0*", sweep=Sweep(0, 9))
        form = NewJob(tasks=[sweep], workdir=str(cluster.work), submit=True)
        job = web.client.create_job(form).job_id
        window = {"viewport": {"width": 1380, "height": 930}, "device_scale_factor": 1.5}
        with visit(browser, web, **window) as page:
            sign_in(page, web)
            page.goto(f"/#/jobs/{job}.1.4")
            states = ["Finished"] * 6 + ["Running"] * 3 + ["Queued"]
            expect(page.locator("tbody .badge")).to_have_text(states)
            expect(page.locator(".how-far")).to_contain_text("6 finished3 running")
            expect(page.get_by_role("region", name="Output")).to_contain_text("interest 1.03")
            picture = page.screenshot()
    smaller = subprocess.run(["pngquant", "-"], input=picture, capture_output=True, check=True)
    PICTURE.write_bytes(smaller.stdout)


if __name__ == "__main__":
    main()
