"""Benchmark protocols: each lists its `Case`s, and `run_cases` measures methods on them."""
