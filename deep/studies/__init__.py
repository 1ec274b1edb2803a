"""The studies that train networks."""
