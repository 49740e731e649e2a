"""What a scan found, for the terminal, as JSON and as a page."""
