"""Makes the small descriptor network from synthetic regions. Run `python -m training.descriptor`."""
