---
# The options of the module's step `read`.
install_state_bare: false
install_state_any_secret: false
install_state_dismiss: false
install_state_remove: []
install_state_admit: true

# Whether the run fails, at its end, if the inventory has a change that it could not apply.
install_state_unapplied_fails: true
