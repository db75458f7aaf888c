"""Keeps the head's ledger, and the plan in step with it."""

import re
import secrets
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ansible_collections.torsion.cluster.plugins.plugin_utils.head import HeadAction
from ansible_collections.torsion.cluster.plugins.plugin_utils.planned import Result
from torsion.admin.controller.remote.patterns import folded
from torsion.admin.controller.site import installed as installed_settings
from torsion.admin.controller.site.description import Site
from torsion.admin.controller.site.keys import Authority, Keys, replace_secret
from torsion.admin.controller.site.ledger import PATH, Ledger
from torsion.admin.controller.site.plan import PlaybookRun
from torsion.admin.layout import Layout
from torsion.model.errors import Failure, did_you_mean, listed

_VAULT = b"$ANSIBLE_VAULT"


class Progress(msgspec.Struct):
    """What one step leaves for the next."""

    stored: str  # as it is on the head that the playbook acts through
    newest: str
    ledger: Ledger
    site: Site  # without the hosts that are leaving
    dismissing: list[str]
    insist: bool  # they were named, and the playbook waits for their jobs
    rotating: bool = False
    old_digests: dict[str, list[str]] = {}


class ActionModule(HeadAction):
    def act(self, plan: PlaybookRun, host: str, variables: dict[str, Any]) -> Result:
        self._plan, self._variables, self._changes = plan, variables, list[str]()
        options, saved = dict(self._task.args), Path(plan.folder, "ledger")
        step = options.pop("step")
        if step != "read":
            self._now = msgspec.msgpack.decode(saved.read_bytes(), type=Progress)
            if self._task.delegate_to != variables["torsion_cluster"]["server"]:
                return self._copy()
        result: Result = getattr(self, f"_{step}")(**options) or {}
        changed = step != "read" and self._store()
        now = self._now
        saved.write_bytes(msgspec.msgpack.encode(now))
        trust = replace(now.ledger.trust(), old_digests=now.old_digests)
        trust = trust if now.rotating else replace(trust, old_authorities=())
        self._plan.amend(site=now.ledger.whole(now.site), trust=trust)
        self.say(*self._changes)
        diff = {"prepared": f"Noted in {PATH}."} if changed else {}
        return {**result, "changed": changed or bool(self._changes), "diff": diff}

    def _read(
        self,
        bare: bool = False,
        any_secret: bool = False,
        dismiss: bool = False,
        remove: list[str] | None = None,
        restored: str = "",
        restoring: bool = False,
        admit: bool = True,
    ) -> Result:
        site = self._plan.site
        stored = self.module("ledger", self._variables, path=PATH)["text"] or "".join(restored)
        newest = self._plan.newest_ledger or stored
        if not (newest or bare):
            raise Failure(f"Torsion is not installed on {site.server.name}; run site.yml first")
        past = Ledger.parse(newest.encode()) if newest else Ledger()
        if not restoring:
            past.check_heads(site)
        ledger = past.following(site)
        origin = dict(self._variables["torsion_cluster"]["origin"])
        origin["replace"] |= any_secret
        origin["former"] = [each.tls for each in ledger.former_authorities]
        if not origin["replace"]:
            _check_secret(ledger, origin["authority"], origin["file"])
        removing = [_known_name(typed, ledger, site) for typed in remove or ()]
        site = replace(site, hosts=tuple(each for each in site.hosts if each.name not in removing))
        if admit and not restoring:
            past.check_return(site, self._variables["torsion_cluster"]["heads"])
        leaving = ledger.leaving(site)
        dismissing = [name for name in leaving if dismiss or name in removing]
        self._now = Progress(stored, newest, ledger, site, dismissing, bool(removing))
        members = {each.name: ledger.hosts[each.name] for each in site.hosts}
        wanted = tuple(ledger.digests(site).values())
        heads = ledger.heads  # which only site.yml installs
        playing = set(self._variables["ansible_play_hosts_all"])
        recorded = {
            n: each.settings for n, each in members.items() if each.accounts and n in playing
        }
        unapplied = installed_settings.differences(recorded, self._settings(site))
        return {
            "origin": origin,
            "begins_anew": not (newest or restoring),
            "removing": removing,
            "addresses": [ledger.hosts[name].address for name in dismissing],
            "leaving": leaving,
            "unapplied": {name: folded(hosts) for name, hosts in unapplied.items()},
            "unrecorded": folded(name for name, settings in recorded.items() if not settings),
            "new": [name for name, each in members.items() if not (each.accounts or name in heads)],
            "installed": [name for name, member in members.items() if member.accounts],
            "stale": [
                name
                for name, member in members.items()
                if member.accounts and (dismissing or (member.accounts, member.peers) != wanted)
            ],
        }

    def _record(self) -> None:
        now, keys = self._now, {}
        for name in self._variables["ansible_play_batch"]:
            facts = self._variables["hostvars"].raw_get(name)
            found = facts.get("torsion_preflight", {}).get("host_key")
            if key := found or facts.get("ssh_new_key", {}).get("stdout"):
                keys[name] = "".join(key)
        now.ledger = now.ledger.with_keys(keys)
        if not now.rotating:
            now.ledger = now.ledger.trusting_only(self._authority())
        if now.dismissing:
            self._dismiss()

    def _dismiss(self) -> None:
        now, outcome = self._now, self._chore(do="dismiss", hosts=self._now.dismissing)
        staying = now.dismissing if outcome["refusal"] else list(outcome["busy"])
        why = "the server is not running" if outcome["refusal"] else "jobs still run there"
        trouble = f"{listed(staying)}: not yet shut out, because {why}"
        if now.insist and self._task.check_mode:
            staying = []
        elif now.insist and staying:
            raise Failure(f"{trouble}; run this again later")
        elif staying:
            self.say(f"{trouble}; run reconfigure later, or remove_node")
        now.ledger = now.ledger.without([name for name in now.dismissing if name not in staying])
        now.dismissing = []

    def _settle(self, **given: list[str]) -> None:
        now = self._now
        installed, accounts, peers, undone = (
            [name for name in given.get(kind, ()) if name in now.ledger.hosts]
            for kind in ("installed", "accounts", "peers", "undone")
        )
        digests = now.ledger.digests(now.site)
        now.ledger = (
            now.ledger.with_digests([*installed, *accounts], **digests)
            .with_digests(peers, peers=digests["peers"])
            .with_digests(undone, accounts="", peers="")
        )
        settings = self._settings(now.site) if installed else {}
        now.ledger = now.ledger.with_settings({name: settings[name] for name in installed})
        if "undone" not in given:
            users, hosts = now.ledger.barred_users, now.ledger.barred_hosts()
            self._chore(do="settle", barred_users=users, barred_hosts=hosts, installed=installed)

    def _settings(self, site: Site) -> dict[str, str]:
        return installed_settings.digests(site, Path(self._plan.overrides))

    def _rotate(self) -> None:
        now, plan = self._now, self._plan
        ours = Keys(plan.secret).authority() if plan.secret else None
        unfinished = len(now.ledger.authorities) > 1 and ours == now.ledger.authorities[-1]
        if unfinished:
            self.say("going on with the new secret of a run that did not finish")
        elif "pbs_secret" not in self._variables["hostvars"].raw_get(plan.site.server.name):
            self._plan = plan.amend(secret=self._new_secret(Path(plan.secret_file)))
        elif ours in (*now.ledger.authorities, *now.ledger.former_authorities):
            raise Failure(
                "the secret comes from pbs_secret; put a new one there, and run this again"
            )
        acl = f"{Layout().redis_settings}/users.acl"
        for line in self.module("ledger", self._variables, path=acl)["text"].splitlines():
            if digests := re.findall(r" #([0-9a-f]{64})", line):
                now.old_digests["".join(line.split()[1])] = digests
        now.ledger, now.rotating = now.ledger.trusting_also(self._authority()), True

    def _retire(self) -> None:
        now = self._now
        now.ledger = now.ledger.trusting_only(self._authority())
        now.rotating, now.old_digests = False, {}

    def _new_secret(self, path: Path) -> str:
        secret = secrets.token_hex(32)
        vaulted = path.exists() and path.read_bytes().startswith(_VAULT)
        if not self._task.check_mode:
            encrypted = self.encrypted(secret) if vaulted else None
            replace_secret(path, encrypted or f"{secret}\n".encode())
        self._changes.append(f"{path} gets a new secret")
        return secret

    def _authority(self) -> Authority:
        return self._plan.keys(self._task.check_mode).authority()

    def _chore(self, **chore: object) -> Result:
        outcome = self.module("chore", self._variables, chore=chore, needed=False)
        self._changes += outcome["changes"]
        return outcome

    def _store(self) -> bool:
        now = self._now
        if now.ledger.text() != now.newest:
            now.ledger = replace(now.ledger, serial=now.ledger.serial + 1)
        if (text := now.ledger.text()) == now.stored:
            return False
        self.module("ledger", self._variables, path=PATH, old=now.stored, new=text)
        if now.newest:
            self._changes += now.ledger.changes_since(Ledger.parse(now.newest.encode()))
        now.stored = now.newest = text
        return True

    def _copy(self) -> Result:
        text = self._now.newest
        before = self.module("ledger", self._variables, path=PATH, new=text)["text"]
        return {"changed": before != text}


def _check_secret(ledger: Ledger, authority: str, file: str) -> None:
    if len(ledger.authorities) > 1:
        raise Failure("a change of secret is unfinished; run torsion.cluster.rotate_secrets again")
    if ledger.authorities and ledger.authorities[0].tls != authority:
        raise Failure(
            f"the head was installed with another secret; restore {file} or pbs_secret, or give"
            " all hosts a new one with torsion.cluster.rotate_secrets"
        )


def _known_name(typed: str, ledger: Ledger, site: Site) -> str:
    names = {name.lower(): name for name in ledger.removals}
    for name, member in ledger.hosts.items():
        names |= {each.lower(): name for each in (name, *member.aliases)}
    if typed.lower() not in names:
        advice = did_you_mean(typed, names) or f"; its hosts are {listed(ledger.hosts)}"
        raise Failure(f"torsion_nodes names {typed}, which the cluster does not have{advice}")
    if any(names[typed.lower()] == head.name for head in site.servers):
        which = "a" if site.replicated else "the"
        raise Failure(f"{typed} is {which} head; to run no jobs there, take it out of pbs_nodes")
    return names[typed.lower()]
