//! SSH, shells, become and tunnels.
