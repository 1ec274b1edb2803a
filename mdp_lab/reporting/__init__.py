"""Text and HTML tables, JSON, intervals and atomic writes."""
