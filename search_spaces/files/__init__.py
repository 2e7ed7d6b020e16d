"""Reading and writing sweep files."""
