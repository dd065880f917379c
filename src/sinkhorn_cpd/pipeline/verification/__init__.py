"""The evidence for a hypothesis, and the ranking."""
