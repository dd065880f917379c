"""The default path: describe, propose, verify, refine and assess."""
