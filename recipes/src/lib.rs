//! The code behind `docs/recipes.md`, whose samples are this crate's doctests.

pub mod fixtures;

#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
mod page {}
