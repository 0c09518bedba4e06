//! Certificates: reading, checking and issuing them.
