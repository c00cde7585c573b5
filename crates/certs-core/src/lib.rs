//! The rules of approving, signing and cleaning certificate requests, free of I/O.
