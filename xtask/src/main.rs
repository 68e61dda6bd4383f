//! Set-up, vendoring, bindings and test lanes.

fn main() {}
