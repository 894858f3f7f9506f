"""PostgreSQL 14 or later, which types every branch statically and stops at overflow and underflow."""
