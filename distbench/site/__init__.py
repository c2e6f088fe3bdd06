"""Builds the static site from the results folder, with the templates, styles and scripts beside this file."""
