"""The `scpd` command: the only code that prints or exits."""
