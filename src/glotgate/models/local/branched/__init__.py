"""The path for models that cannot be packed: batches that branch from one shared prefix."""
