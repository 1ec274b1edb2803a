"""Tables, JSON, intervals, progress and atomic writes."""
