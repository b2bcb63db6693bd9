"""Live experiments: ask and tell, and the SQLite file that keeps them."""
