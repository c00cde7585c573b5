//! The rules of quota accounting, free of I/O.
