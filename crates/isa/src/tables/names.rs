//! Thousands of names that are read without touching each one.

use std::borrow::Cow;
use std::ops::Index;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NameList {
    /// All of them, end to end.
    #[serde(borrow)]
    text: Cow<'static, str>,
    /// Where each ends, in four bytes.
    #[serde(borrow)]
    ends: Cow<'static, [u8]>,
}

impl NameList {
    pub fn push(&mut self, name: &str) {
        self.text.to_mut().push_str(name);
        self.ends.to_mut().extend((self.text.len() as u32).to_le_bytes());
    }

    pub fn count(&self) -> usize {
        self.ends().len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.ranges().map(|range| &self.text[range])
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.ranges().position(|range| range.len() == name.len() && self.text.as_bytes()[range] == *name.as_bytes())
    }

    fn ends(&self) -> &[[u8; 4]] {
        self.ends.as_chunks().0
    }

    fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> + Clone {
        let ends = self.ends().iter().map(|&end| u32::from_le_bytes(end) as usize);
        ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
    }
}

impl Index<usize> for NameList {
    type Output = str;

    fn index(&self, index: usize) -> &str {
        let end = |index: usize| u32::from_le_bytes(self.ends()[index]) as usize;
        &self.text[index.checked_sub(1).map_or(0, end)..end(index)]
    }
}
