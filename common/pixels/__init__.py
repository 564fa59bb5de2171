"""Pictures, boxes and masks, and the ways to put an edit back into its source."""
