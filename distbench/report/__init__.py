"""Findings as text, Markdown, JSON and asv results."""
