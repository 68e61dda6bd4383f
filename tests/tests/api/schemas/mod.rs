//! Schemas as generators write them, as answers and as tools' parameters.

mod corpus;
mod sampling;
mod tools;
