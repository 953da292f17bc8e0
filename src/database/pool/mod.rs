//! A file for each of many `tenants`. Their paths follow one `pattern`, and they share `resources`.

pub(super) mod pattern;
pub(super) mod resources;
pub(super) mod tenants;
