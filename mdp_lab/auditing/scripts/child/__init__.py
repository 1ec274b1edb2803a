"""What runs in the script's own process. No other part of the audit imports torch."""
