//! End-to-end tests and the synthetic model generator.
