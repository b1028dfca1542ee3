"""Images and studies for other programs."""
