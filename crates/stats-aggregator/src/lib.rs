//! Durable statistics of what each admission policy costs and blocks.
