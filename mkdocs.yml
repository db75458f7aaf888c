site_name: Torsion manual
site_dir: dist/manual
use_directory_urls: false  # so that the links also work when the site is opened from disk
theme:
  name: readthedocs
  highlightjs: false  # which the theme would load from another site
  navigation_depth: 2
extra_css: [tables.css]
plugins: [search]
hooks: [scripts/command_reference.py]

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Running jobs:
      - users/user-guide.md
      - users/from-slurm.md
      - users/waiting-jobs.md
      - users/failures.md
      - users/past-jobs.md
      - users/accounts.md
      - users/job-environment.md
      - users/job-limits.md
      - users/output.md
      - users/checkpoints.md
      - users/steps.md
      - users/mpi.md
      - users/gpus.md
      - users/containers.md
      - users/interactive-jobs.md
      - users/jobs-and-tasks.md
      - users/short-tasks.md
      - users/job-manager.md
      - users/tokens.md
      - users/python.md
      - users/sdk.md
  - Setting up a cluster:
      - operators/install.md
      - operators/import.md
      - operators/sizing.md
      - operators/failover.md
      - operators/site-services.md
      - operators/web.md
      - operators/libtorque.md
      - operators/access.md
      - operators/security.md
      - operators/scheduling.md
      - operators/preemption.md
      - operators/reservations.md
      - operators/resources.md
      - operators/usage-limits.md
      - operators/budgets.md
      - operators/simulate.md
      - operators/nodes.md
      - operators/prologues.md
      - operators/packages.md
      - operators/extending.md
      - operators/hosts.md
  - Operating a cluster:
      - operators/operations.md
      - operators/configuration.md
      - operators/backup.md
      - operators/upgrade.md
      - operators/monitoring.md
      - operators/reports.md
      - operators/run.md
  - When something is broken:
      - operators/troubleshooting.md
      - operators/runbook.md
      - operators/node-health.md
      - operators/disaster-recovery.md
      - operators/guarantees.md
  - Reference:
      - reference/commands/index.md
      - reference/inventory.md
      - reference/qmgr.md
      - reference/mom-config.md
      - reference/accounting.md
      - reference/api.md
      - reference/from-torque.md
      - reference/limits.md
      - reference/ports.md
      - reference/support.md
      - reference/glossary.md
  - Developing Torsion:
      - developers/architecture.md
      - developers/contributing.md
      - developers/testing.md
      - developers/performance.md

# The index of the commands links to these generated pages.
not_in_nav: reference/commands/*
