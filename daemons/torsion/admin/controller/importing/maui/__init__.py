"""`torsion import --maui`: turns Maui's policy into settings."""
