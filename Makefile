# The distribution's Python if it is new enough: unlike one under a home, every user can run it.
PYTHON ?= $(shell /usr/bin/python3 -c 'import sys; assert sys.version_info >= (3, 11); \
	print(sys.executable)' 2>/dev/null || echo python3)
BIN := $(CURDIR)/.venv/bin
SDK := $(CURDIR)/.venv/sdk
export PATH := $(BIN):$(PATH)

TEST_PROGRAMS := redis-server:redis-server tcsh:tcsh strace:strace man:man-db git:git \
	ssh:openssh-client /usr/sbin/sshd:openssh-server \
	gcc:gcc mpirun.openmpi:openmpi-bin mpiexec.mpich:mpich :libopenmpi-dev :libmpich-dev \
	xauth:xauth chromium:chromium :libfaketime
ROOT := $(filter 0,$(shell id -u))
scenario = : > molecule/failures.txt; \
	"$(BIN)/molecule" test --scenario-name $(1) </dev/null || { cat molecule/failures.txt; false; }

.PHONY: help venv demo docs lint unit pytest hosts test test-all lab lab-down bench packages simulation soak fuzz
.NOTPARALLEL:

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{printf "  %-12s %s\n", $$1, $$2}'

venv: .venv/ready ## Build .venv, with every command in .venv/bin

.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/require :python3-venv
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable '.[dev]'
	"$(BIN)/python" -m torsion.admin.controller.install_commands --bin "$(BIN)" --share .venv/share >/dev/null
	touch $@

demo: venv ## Start a cluster on this machine and run the examples
	@scripts/require redis-server:redis-server
	@examples/demo.sh

docs: venv ## Build the manual as a searchable site in dist/manual, and check its links
	"$(BIN)/mkdocs" build --strict

lint: venv docs ## Run ruff, mypy, import-linter and ansible-lint, and check the manual
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/ansible-lint" --offline --profile production </dev/null

unit: ## Run pytest, with the stories on local clusters
	@scripts/require $(TEST_PROGRAMS) || echo "Tests that need those programs will be SKIPPED."
	@scripts/openly $(MAKE) --no-print-directory pytest

pytest: venv
	"$(BIN)/pytest" -q --numprocesses 3 --dist loadfile

hosts: venv ## Install on six test hosts with Molecule (needs root)
ifdef ROOT
	@$(call scenario,default)
else
	@echo "SKIPPED without root: Molecule, which installs Torsion on six test hosts."
	@echo "SKIPPED without root: the tests that pytest lists above, such as acting as other users."
endif

test: lint unit hosts ## All of the three above

test-all: test ## Also the long suites, with real workflow engines and a live cluster's playbooks
	@scripts/require qemu-system-x86_64:qemu-system-x86 /sbin/mkfs.ext4:e2fsprogs || true
	"$(BIN)/pip" install --quiet --requirement tests/clients/requirements.txt
	@$(MAKE) -s .venv/sdk/ready || echo "Without pwsh and dotnet, the SDKs' tests will be SKIPPED."
	@$(MAKE) -s .venv/slurm/ready || echo "Without Debian's packages, Slurm's tests will be SKIPPED."
	@$(MAKE) -s .venv/bin/promtool || echo "Without promtool, the alerts' test will be SKIPPED."
	PATH="$$PATH:$(SDK)/bin:$(SDK)/lib/dotnet" "$(BIN)/pytest" -q -m slow
ifdef ROOT
	@$(call scenario,operations)
	@$(call scenario,failover)
	@if command -v micromamba >/dev/null; then $(call scenario,site); \
	else echo "SKIPPED without micromamba, which fetches Apptainer: the scenario site."; fi
else
	@echo "SKIPPED without root: the playbooks for a live cluster, failover and a real site, on test hosts."
endif

# Unpacked, since installing Debian 12's package would start a server.
.venv/bin/promtool:
	cd .venv && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; }
	dpkg-deb --fsys-tarfile .venv/prom*.deb | tar -x -C .venv --strip-components=2 ./usr/bin/promtool
	rm .venv/prom*.deb

# Likewise. Of the libraries, only those that few machines have.
.venv/slurm/ready:
	mkdir -p .venv/slurm
	cd .venv/slurm && apt-get download -qq slurmctld slurmd slurm-client slurm-wlm-basic-plugins \
		munge libmunge2 libhwloc15 libnuma1
	cd .venv/slurm && for package in *.deb; do dpkg-deb --extract $$package .; done && rm *.deb
	touch $@

# Debian has neither PowerShell nor the .NET SDK.
.venv/sdk/ready:
	@command -v micromamba >/dev/null || { echo "micromamba would install pwsh and dotnet."; false; }
	micromamba create --yes --quiet --prefix "$(SDK)" --override-channels --channel conda-forge \
		powershell dotnet-sdk
	touch $@

lab: venv ## Boot six test hosts, run site.yml, and leave the cluster up (needs root)
	"$(BIN)/molecule" converge </dev/null
	@echo "Log in with: molecule/hosts/lab ssh head     Remove it with: make lab-down"

lab-down: venv ## Remove the test hosts
	"$(BIN)/molecule" destroy </dev/null

simulation: venv ## Run the daemons' decisions through faults on a virtual clock
	"$(BIN)/python" -m tests.simulation $(if $(SEED),--seed $(SEED) --steps 1)
	"$(BIN)/python" -m tests.simulation.heads $(if $(SEED),--seed $(SEED) --steps 1)

soak: venv ## Put eleven loaded test hosts through real faults, for about 40 minutes (needs root)
	PYTHONPATH=molecule/hosts "$(BIN)/python" -m tests.soak $(OPTIONS) </dev/null

fuzz: venv ## Fuzz the parsers and the sockets with atheris, for a minute each
	"$(BIN)/pip" install --quiet 'atheris>=3,<4'
	"$(BIN)/python" -m tests.fuzz $(ONLY)

packages: venv ## Write the self-extracting packages into dist/
	"$(BIN)/torsion" packages --output dist

bench: venv ## Measure speed on a local cluster; as root, also site.yml on test hosts
	@scripts/require redis-server:redis-server gcc:gcc
	@$(MAKE) -s .venv/slurm/ready || echo "Without Debian's packages, Slurm will be SKIPPED."
	"$(BIN)/python" -m tests.bench $(ONLY)
