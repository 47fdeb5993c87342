"""What an artefact declares, read without its weights, and how two declarations differ."""
