"""Every result figure and table of Naik (2024).

Thresholds are derived from the text and the task, never from measured results; docs/reproduction.md defines them. The
docstring of each registered function is its figure's caption in the report.
"""
