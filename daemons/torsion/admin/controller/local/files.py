"""Writes a local cluster's settings, from the templates that the roles use."""

import os
import pwd
import socket

from torsion.admin.controller.site.description import JOB_ENVIRONMENT, Host, Site, Web
from torsion.admin.controller.site.keys import Keys, create_secret
from torsion.admin.controller.site.templates import Templates
from torsion.admin.layout import Layout
from torsion.admin.local_directory import (
    LOOPBACK,
    SERVER_HOST,
    LocalDirectory,
    LocalSpec,
    write_if_different,
)
from torsion.model.errors import Failure


def describe(directory: LocalDirectory, spec: LocalSpec) -> Site:
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise Failure(f"uid {os.geteuid()} has no account here, and jobs need one") from None
    environment = {
        **JOB_ENVIRONMENT,
        "PATH": f"{directory.commands}:{JOB_ENVIRONMENT['PATH']}",
        **directory.variables(),
    }
    options = (("usecp", "*:/ /"), ("local_nodes", str(directory.nodes)))
    nodes = [
        Host(
            name,
            LOOPBACK,
            computes=True,
            np=spec.np,
            mom_options=options,
            job_environment=environment,
        )
        for name in spec.node_names
    ]
    return Site(
        server_name=SERVER_HOST,
        hosts=(Host(SERVER_HOST, LOOPBACK, serves=True), *nodes),
        settings={
            "scheduling": "True",
            "default_queue": "batch",
            "query_other_jobs": "True",
            "host_aliases": f"{SERVER_HOST}:{socket.gethostname()}",
            **({"acl_roots": user} if os.geteuid() == 0 else {}),
        },
        queues={"batch": {"queue_type": "Execution", "enabled": "True", "started": "True"}},
        superusers=tuple(dict.fromkeys(("root", user))),
        redis_port=spec.port,
        web=Web(True, spec.web_port, spec.url),
        libtorque=spec.libtorque,
    )


def write_files(directory: LocalDirectory, spec: LocalSpec) -> bool:
    """Returns whether Redis's list of users changed."""
    site = describe(directory, spec)
    create_secret(secret := directory.settings / "secrets/cluster")
    keys = Keys(secret.read_text())
    templates = Templates("Written by `torsion local up`, which undoes any edit.")
    editable = Templates("Written once by `torsion local up`, and yours to edit.")
    for host in site.hosts:
        home = directory.home(host.name)
        secrets = directory.settings / "secrets" / host.name
        layout = Layout(
            settings=str(directory.settings),
            secrets=str(secrets),
            home=str(home),
            socket=str(directory.socket),
            commands=str(directory.commands),
            redis_settings=str(directory.redis),
            redis_data=str(directory.redis),
        )
        variables = {"site": site, "host": host, "layout": layout, "keys": keys}
        files = {
            directory.config(host.name): "torsion.toml.j2",
            home / "server_name": "server_name.j2",
        }
        users = {"host": f"host:{host.name}"}
        if host.serves:
            users |= {role: role for role in ("server", "scheduler")}
            for private in (directory.redis, home / "server_priv", home / "sched_priv"):
                private.mkdir(parents=True, exist_ok=True)
                private.chmod(0o700)
            acl = templates.render("redis.acl.j2", **variables)
            users_changed = write_if_different(directory.redis / "users.acl", acl)
            files |= {
                directory.settings / "ca.crt": "ca.crt.j2",
                directory.settings / "nodes": "nodes.j2",
                directory.settings / "server.qmgr": "server.qmgr.j2",
                directory.redis / "redis.conf": "redis.conf.j2",
                directory.redis / "server.crt": "redis.crt.j2",
                directory.redis / "server.key": "redis.key.j2",
            }
        else:
            files[home / "pbs_environment"] = "pbs_environment.j2"
            # Nothing else would let somebody try a health script or a $tmpdir here.
            config = home / "mom_priv/config"
            if not config.exists() or f"{directory.nodes}\n" not in config.read_text(
                errors="replace"
            ):
                write_if_different(config, editable.render("mom_config.j2", **variables))
        for path, template in files.items():
            write_if_different(path, templates.render(template, **variables))
        for role, user in users.items():
            write_if_different(secrets / role, keys.password(user) + "\n", 0o600)
    return users_changed
