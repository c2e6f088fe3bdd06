"""Builds the static site from the results folder, with the templates in templates/ and the assets in static/."""
