"""Parse arguments, call one function, show the result."""
