//! What a member's data directory says.
