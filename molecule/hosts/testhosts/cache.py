"""The slow parts, built once per recipe: the hosts' images and package repositories."""

import hashlib
import shutil
import sys
from pathlib import Path

from testhosts.machine import CACHE, debian_mirror, run

RECIPES = Path(__file__).parent / "recipes"
_KERNEL_MODULES = Path("/usr/lib/uml/modules")


def image(suite: str) -> Path:
    return _build("image", suite, [])


def repository(suite: str) -> Path:
    """What the hosts see as /srv/repo: the packages that their image lacks, and MPI programs."""
    return _build("repository", suite, [image(suite), RECIPES / "packages", RECIPES / "hello.c"])


def site_repository(suite: str) -> Path:
    """The same for hosts with their own kernel, which also need a site's services."""
    lists = [RECIPES / "site-packages", RECIPES / "hello.c"]
    return _build("repository", suite, [image(suite), *lists])


def disk(suite: str) -> Path:
    """The root file system of a host with its own kernel, as disk.img."""
    (modules,) = _KERNEL_MODULES.glob("*/modules.builtin")
    recipes = [RECIPES / "site-packages", RECIPES / "apptainer.sh"]
    return _build("disk", suite, [image(suite), site_repository(suite), *recipes, modules.parent])


def _build(kind: str, suite: str, inputs: list[Path]) -> Path:
    """Run `KIND.sh TARGET SUITE MIRROR INPUT...`, unless the same recipe has been built."""
    script = RECIPES / f"{kind}.sh"
    recipe = hashlib.sha256()
    for path in [script, *inputs]:
        # A directory is another build, whose name already stands for its recipe.
        recipe.update(path.name.encode() if path.is_dir() else path.read_bytes())
    built = CACHE / f"{kind}-{suite}-{recipe.hexdigest()[:12]}"
    if built.exists():
        return built

    print(f"Building {built}, which takes a few minutes, once.", file=sys.stderr)
    partial = CACHE / f"partial-{kind}-{suite}"
    if partial.exists():
        shutil.rmtree(partial)
    partial.mkdir(parents=True)
    # In its own namespaces, an interrupted build leaves no mount or process.
    contained = ("unshare", "--mount-proc", "--pid", "--kill-child")
    run(*contained, "bash", script, partial, suite, debian_mirror(), *inputs)
    run("sync", "--file-system", partial)
    return partial.rename(built)
