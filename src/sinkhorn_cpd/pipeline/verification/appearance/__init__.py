"""Evidence from the features that points carry."""
