//! What passes have to say about their decisions, for `explain`.

use std::fmt::Display;

use tenonc_ir::Value;

#[derive(Clone, Debug)]
pub struct Remark {
    pub pass: &'static str,
    /// The instruction of the IR as read that it is about, or `NONE` for the whole function.
    pub origin: Value,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// Test this before any work that only a remark needs. No decision may depend on it.
    pub are_wanted: bool,
    pub list: Vec<Remark>,
}

impl Remarks {
    /// Give `text` as `format_args!`, which costs nothing unless it is shown.
    #[inline]
    pub fn add(&mut self, pass: &'static str, origin: Value, text: impl Display) {
        if self.are_wanted {
            self.list.push(Remark { pass, origin, text: text.to_string() });
        }
    }
}
