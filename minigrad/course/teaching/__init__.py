"""What a teacher hands out, adds and marks."""
