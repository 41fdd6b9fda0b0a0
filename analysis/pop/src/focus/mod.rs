//! x

pub(crate) mod mask;
pub(crate) mod patterns;
pub(crate) mod request;
