"""Each part is a function that yields its figures."""
