//! One file for each protocol.

mod fd_mutex;
mod join_state;
mod locks;
mod park_state;
mod queue;
mod scheduler;
mod slot;
