"""Models, runs and raw logs in one database: SQLite by default, or PostgreSQL by URL."""
