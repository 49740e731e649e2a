"""What exists because of another library, a file for each. None is imported before the user has."""
