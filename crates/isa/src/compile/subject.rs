//! Which target a file is about, found by reading no further than its first declaration.

use tenonc_ir::Result;

use super::Compiler;
use crate::syntax::{Checked, Item};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// It starts a new machine.
    Defines {
        name: String,
        data_layout: String,
    },
    Extends(Vec<String>),
    #[default]
    Unstated,
}

impl Subject {
    /// An error may only mean that the file uses the definitions of a target that it does not name.
    pub fn of(path: &str, text: &str) -> Result<Self> {
        let mut compiler = Compiler { seeks_subject: true, ..Compiler::default() };
        let outcome = compiler.add_source(path, text.to_owned());
        compiler.subject.map_or_else(|| outcome.map(|()| Self::Unstated), Ok)
    }
}

impl Compiler {
    pub(super) fn settles_subject(&mut self, item: &Item) -> Checked<bool> {
        self.subject = Some(match item {
            Item::Declaration(declaration) if declaration.keyword.text == "target" => {
                self.declaration(declaration)?;
                Subject::Defines { name: self.isa.name.clone(), data_layout: self.isa.data_layout.clone() }
            }
            Item::Declaration(_) => Subject::Unstated,
            Item::Clause(clause) if clause.keyword.text == "extends" => {
                Subject::Extends(clause.values.iter().map(|name| self.string(name)).collect::<Checked<_>>()?)
            }
            _ => return Ok(false),
        });
        Ok(true)
    }
}
