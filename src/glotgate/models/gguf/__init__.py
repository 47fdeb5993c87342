"""GGUF files, run by llama.cpp's own library in a process that lasts as long as the run."""
