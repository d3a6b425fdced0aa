"""What the course asks: its steps, each part's cases, the starter files and our solutions."""
