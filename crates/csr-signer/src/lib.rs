//! Approves, signs and cleans CertificateSigningRequests.
