"""The database: tables, their migrations, and metric series."""
