//! An `Engine` whose model is in a worker.

mod calls;
mod connection;
mod load;
mod restarter;
