"""Models: each solves one weighted least-squares fit of a transform to goals."""
