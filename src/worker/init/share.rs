//! The host's programs, in a guest.

pub fn enter() -> anyhow::Result<()> {
    Ok(())
}
