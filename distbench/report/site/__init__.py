"""The static site. Its templates, styles and scripts are in the project's site/ folder."""
