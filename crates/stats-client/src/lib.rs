//! Reports policy statistics to purser without ever delaying an admission request.
