//! What the controller asks of a site.

pub enum Request {}
pub enum Reply {}
