"""Records of runs: writing, reading, updating and pairing them."""
