"""Files of transforms. They hold matrices and plain records, from which `transforms.records` makes values."""
