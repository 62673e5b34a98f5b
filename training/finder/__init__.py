"""Trains the region finder on procedural scenes, which vary everything that differs between sensors but shape."""
