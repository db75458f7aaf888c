---
requires_ansible: ">=2.19.0,<2.21.0"
