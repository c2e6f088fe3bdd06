"""Brings results folders together. Nothing is lost, and each kind of hardware keeps a folder of its own."""
