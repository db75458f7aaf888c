---
# The options of the module's step `read`.
ledger_bare: false
ledger_any_secret: false
ledger_dismiss: false
ledger_remove: []
ledger_admit: true

# Whether the run fails, at its end, if the inventory has a change that it could not apply.
ledger_unapplied_fails: true
