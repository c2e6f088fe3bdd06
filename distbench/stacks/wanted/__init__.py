"""Reads which packages a project wants from its own files. It only parses: nothing in them is ever run."""
