"""The hand-written region rules of extractor 1. Only galleries that were made with them use them: change no result."""
