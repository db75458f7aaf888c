#!/bin/bash
# firewalld as a distribution starts it, with nothing open but SSH.
set -euo pipefail
systemctl enable --now firewalld
