"""What the reviewer's commands share."""
