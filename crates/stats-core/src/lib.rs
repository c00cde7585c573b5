//! The rules of policy statistics, free of I/O.
