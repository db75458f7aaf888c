---
# For the module's step `choose`.
select_head_purpose: operate
