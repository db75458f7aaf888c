---
namespace: torsion
name: cluster
version: 0.1.0
readme: roles/README.md
authors:
  - The Torsion project
description: >-
  Installs and operates a Torque-compatible batch cluster. It needs the Python package torsion on
  the controller, and comes with that package.
tags: [infrastructure, linux, hpc, pbs, torque]
dependencies: {}
