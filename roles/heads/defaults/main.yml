---
# For the module's step `choose`.
heads_purpose: operate
