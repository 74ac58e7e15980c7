//! Tests on real components, built in memory from WIT.

mod exports;
mod guest;
mod packing;
mod round_trip;
mod values;
