---
# These are the options of `ansible-doc torsion.cluster.install_state_info`.
install_state_allow_uninstalled: false
install_state_any_secret: false
install_state_dismiss: false
install_state_remove: []
install_state_admit: true
install_state_restoring: false
install_state_restored_text: ""

# Whether the run fails, at its end, if the inventory has a change that it could not apply.
install_state_unapplied_fails: true
