"""The one definition of distance, and the transforms that come before it."""
