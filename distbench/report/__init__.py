"""Formats the commands' reports as text, Markdown, JSON, JUnit XML and HTML, and posts them to GitHub."""
