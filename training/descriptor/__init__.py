"""Makes the small descriptor network from VGG-16 and synthetic regions. Run `python -m training.descriptor`."""
